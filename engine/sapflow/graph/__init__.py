"""Every fact: names, links, labels, signs and features. `Graph` owns them all."""
