hotwick_layer(symbols hotwick_profile PkgConfig::dw PkgConfig::deflate PkgConfig::lzma
    PkgConfig::zstd ${IBERTY_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
