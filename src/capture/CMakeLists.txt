hotwick_layer(capture hotwick_collect hotwick_formats Threads::Threads)
