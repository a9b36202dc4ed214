//! One module per subcommand, each with its `Args` and a `run`.

pub mod check;
pub mod drain;
pub mod manifests;
pub mod operator;
