hotwick_layer(unwind hotwick_symbols)
