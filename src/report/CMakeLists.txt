hotwick_layer(report hotwick_profile)
