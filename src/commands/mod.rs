//! One module per subcommand, each with its `Args` and a `run`.

pub mod check;
pub mod collect;
pub mod control_plane;
pub mod dns;
pub mod doctor;
pub mod drain;
pub mod explain;
pub mod manifests;
pub mod migrate;
pub mod operator;
pub mod plan;
pub mod ratelimit;
pub mod run;
pub mod translate;
pub mod uninstall;
