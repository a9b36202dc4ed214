//! Everything that watches or writes the cluster.
