hotwick_layer(base PkgConfig::xxhash PkgConfig::yajl m)
