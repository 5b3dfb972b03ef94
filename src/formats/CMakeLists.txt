hotwick_layer(formats hotwick_profile PkgConfig::xxhash PkgConfig::zstd)
