hotwick_layer(capture hotwick_collect hotwick_formats hotwick_service Threads::Threads)
