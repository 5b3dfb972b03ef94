hotwick_layer(collect hotwick_unwind hotwick_profile m)
