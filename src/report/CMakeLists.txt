hotwick_layer(report hotwick_formats)
