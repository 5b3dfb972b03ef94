hotwick_layer(profile hotwick_base)
