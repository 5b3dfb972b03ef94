// Uses every macro of the header, as C or as C++.
#include <hotwick/zones.h>

// NOLINTNEXTLINE(readability-function-cognitive-complexity): it counts what the macros hold.
int main(int argc, char **argv) {
    HWK_FUNCTION();
    HWK_STREAM_ENABLE("quiet", 0);
    {
        HWK_METHOD("Type");
        HWK_ZONE("section");
        HWK_ZONE_IN("quiet", "unheard");
    }
    {
        HWK_ZONE_NAMED(argc > 1 ? argv[1] : "named");
        HWK_ZONE_NUMBER(argc);
        HWK_ZONE_TEXT(argv[0]);
    }
    {
        hwk_zone outer = HWK_ZONE_BEGIN("explicit");
        hwk_zone loud = HWK_ZONE_BEGIN_IN("loud", "heard");
        hwk_zone named = HWK_ZONE_BEGIN_NAMED(argc > 1 ? argv[1] : "named");
        hwk_zone function = HWK_FUNCTION_BEGIN();
        hwk_zone method = HWK_METHOD_BEGIN("Type");
        HWK_PAUSE();
        HWK_RESUME();
        HWK_ZONE_END(method);
        HWK_ZONE_END(function);
        HWK_ZONE_END(named);
        HWK_ZONE_END(loud);
        HWK_ZONE_END(outer);
    }
    HWK_FRAME("frame");
    HWK_MARK("mark");
    HWK_DUMP("reason");
    HWK_COUNTER("counter", argc);
    HWK_SPAN_BEGIN("span", argc);
    HWK_SPAN_END("span", argc);
    return 0;
}
