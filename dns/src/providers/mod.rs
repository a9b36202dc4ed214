//! One module for each DNS service.
