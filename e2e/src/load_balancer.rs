//! How tests steer the load-balancer stand-in. Each annotation counts on a Service, or else on its Namespace.
//!
//! Without any, a Service gets one address for each of its IP families, from 10.201.0.0/16 and fd00:201::/112.
//! Addresses that it asks for, by `spec.loadBalancerIP` or `metallb.io/loadBalancerIPs`, are granted when they are free and in
//! 10.202.0.0/16 or fd00:202::/112, and refused with an `AllocationFailed` Event otherwise.

/// The addresses to write, separated by commas: `ipv4`, `ipv6` and `elb` stand for an allocated address or an AWS-style
/// hostname, and anything else is taken as it is. Hostnames resolve in the cluster. Empty leaves the Service pending.
pub const ADDRESSES: &str = "load-balancer.portico.test/addresses";

/// Leaves the status as it is, and reports this text in a `SyncLoadBalancerFailed` Event.
pub const FAILURE: &str = "load-balancer.portico.test/failure";
