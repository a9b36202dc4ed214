//! How each platform is asked for a load balancer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portico_crds::AwsLoadBalancerType::{Classic, ControllerNlb, Nlb};
use portico_crds::{LoadBalancerScope, Platform, ProxyProtocol, Reason};
use portico_routing::api::Labels;
use portico_routing::status::Problem;

use crate::objects::Gateway;
use crate::parameters::Resolved;

const AWS_INTERNAL: &str = "service.beta.kubernetes.io/aws-load-balancer-internal";
const AWS_SCHEME: &str = "service.beta.kubernetes.io/aws-load-balancer-scheme";
const AWS_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
const AWS_TARGET_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";
const AWS_PROXY_PROTOCOL: &str = "service.beta.kubernetes.io/aws-load-balancer-proxy-protocol";
const AWS_TARGET_ATTRIBUTES: &str = "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes";
const AWS_ELASTIC_IPS: &str = "service.beta.kubernetes.io/aws-load-balancer-eip-allocations";
const AWS_PRIVATE_IPS: &str = "service.beta.kubernetes.io/aws-load-balancer-private-ipv4-addresses";
const GCP_TYPE: &str = "networking.gke.io/load-balancer-type";
const GCP_OLDER_TYPE: &str = "cloud.google.com/load-balancer-type";
const GCP_ADDRESS_NAMES: &str = "networking.gke.io/load-balancer-ip-addresses";
const AZURE_INTERNAL: &str = "service.beta.kubernetes.io/azure-load-balancer-internal";
const AZURE_IPV4: &str = "service.beta.kubernetes.io/azure-load-balancer-ipv4";
const AZURE_IPV6: &str = "service.beta.kubernetes.io/azure-load-balancer-ipv6";
const AZURE_ADDRESS_NAME: &str = "service.beta.kubernetes.io/azure-pip-name";
const IBM_IP_TYPE: &str = "service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type";
const IBM_FEATURES: &str = "service.kubernetes.io/ibm-load-balancer-cloud-provider-enable-features";
const METALLB_POOL: &str = "metallb.io/address-pool";
const METALLB_OLDER_POOL: &str = "metallb.universe.tf/address-pool";
const METALLB_SHARING: &str = "metallb.io/allow-shared-ip";
const METALLB_ADDRESSES: &str = "metallb.io/loadBalancerIPs";
const METALLB_OLDER_ADDRESSES: &str = "metallb.universe.tf/loadBalancerIPs";

/// Annotations that decide whether a load balancer is public, or hand it to a controller that decides otherwise.
const ABOUT_SCOPE: [&str; 7] =
    [AWS_INTERNAL, AWS_SCHEME, AWS_TYPE, GCP_TYPE, GCP_OLDER_TYPE, AZURE_INTERNAL, IBM_IP_TYPE];
/// Annotations that a platform reads only when it creates a load balancer.
const FIXED_AT_CREATION: [&str; 7] =
    [AWS_INTERNAL, AWS_SCHEME, AWS_TYPE, AWS_ELASTIC_IPS, AWS_PRIVATE_IPS, IBM_IP_TYPE, IBM_FEATURES];

/// The platform's part of a LoadBalancer Service.
#[derive(Default)]
pub struct Request {
    pub annotations: Labels,
    pub load_balancer_ip: Option<IpAddr>,
    /// The static addresses that the Service's status must come to show.
    pub expected: BTreeSet<IpAddr>,
}

impl Request {
    fn set(&mut self, key: &str, value: impl ToString) {
        self.annotations.insert(key.to_owned(), value.to_string());
    }
}

fn invalid(field: &str, cause: &str) -> Problem {
    Problem::new(Reason::InvalidParameters, cause).at(field)
}

fn unusable(cause: &str) -> Problem {
    Problem::new(Reason::AddressNotUsable, cause).at("spec.addresses")
}

pub fn request(gateway: &Gateway, parameters: &Resolved) -> Result<Request, Problem> {
    let mut request = Request::default();
    scope(&mut request, parameters)?;
    if parameters.load_balancer.proxy_protocol.is_some_and(|mode| mode != ProxyProtocol::Disabled) {
        proxy_protocol(&mut request, parameters)?;
    }
    static_addresses(&mut request, gateway, parameters)?;
    let wanted = &parameters.load_balancer;
    for (key, value) in [(METALLB_POOL, &wanted.address_pool), (METALLB_SHARING, &wanted.sharing_key)] {
        if let Some(value) = value {
            request.set(key, value);
        }
    }
    Ok(request)
}

fn scope(request: &mut Request, parameters: &Resolved) -> Result<(), Problem> {
    let wanted = &parameters.load_balancer;
    let internal = wanted.scope == Some(LoadBalancerScope::Internal);
    match parameters.platform {
        Some(Platform::Aws) if wanted.aws_type == Some(ControllerNlb) => {
            request.set(AWS_TYPE, "external");
            request.set(AWS_TARGET_TYPE, "instance");
            request.set(AWS_SCHEME, if internal { "internal" } else { "internet-facing" });
        }
        Some(Platform::Aws) => {
            if wanted.aws_type == Some(Nlb) {
                request.set(AWS_TYPE, "nlb");
            }
            if internal {
                request.set(AWS_INTERNAL, "true");
            }
        }
        Some(Platform::Gcp) if internal => {
            request.set(GCP_TYPE, "Internal");
            request.set(GCP_OLDER_TYPE, "Internal");
        }
        Some(Platform::Azure) if internal => request.set(AZURE_INTERNAL, "true"),
        Some(Platform::IbmCloud) if wanted.scope.is_some() => {
            request.set(IBM_IP_TYPE, if internal { "private" } else { "public" });
        }
        // On a cloud that Portico does not know, the load balancer would be public.
        None if internal && wanted.address_pool.is_none() => {
            return Err(invalid(
                "loadBalancer.scope",
                "Internal needs loadBalancer.platform, as the cluster's is unknown",
            ));
        }
        _ => {}
    }
    Ok(())
}

fn proxy_protocol(request: &mut Request, parameters: &Resolved) -> Result<(), Problem> {
    match parameters.platform {
        Some(Platform::Aws) if parameters.load_balancer.aws_type == Some(Nlb) => {
            request.set(AWS_TARGET_ATTRIBUTES, "proxy_protocol_v2.enabled=true");
        }
        Some(Platform::Aws) => request.set(AWS_PROXY_PROTOCOL, "*"),
        Some(Platform::IbmCloud) => request.set(IBM_FEATURES, "proxy-protocol"),
        Some(Platform::Gcp | Platform::Azure) if parameters.addresses.advertised.is_none() => {
            return Err(invalid(
                "loadBalancer.proxyProtocol",
                "this platform's load balancers send no PROXY header; \
                 service.externalTrafficPolicy: Local keeps clients' addresses there",
            ));
        }
        _ => {}
    }
    Ok(())
}

/// Static addresses go to the load balancer, which decides. `externalIPs` would let a Gateway seize any address.
fn static_addresses(request: &mut Request, gateway: &Gateway, parameters: &Resolved) -> Result<(), Problem> {
    let of_type = |type_: &'static str| {
        let given = gateway.api.spec.addresses.iter().filter(move |it| it.r#type == type_ && !it.value.is_empty());
        given.map(|address| address.value.as_str())
    };
    let names: Vec<&str> = of_type("NamedAddress").collect();
    let ips: BTreeSet<IpAddr> = of_type("IPAddress").filter_map(|ip| ip.parse().ok()).collect();
    let listed = || ips.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(",");
    let aws_type = parameters.load_balancer.aws_type.unwrap_or(Classic);
    let internal = parameters.load_balancer.scope == Some(LoadBalancerScope::Internal);

    match (parameters.platform, &names[..]) {
        (_, []) => {}
        _ if !ips.is_empty() => return Err(unusable("give names or IP addresses, not both")),
        (Some(Platform::Aws), _) if aws_type != Classic && !internal => request.set(AWS_ELASTIC_IPS, names.join(",")),
        (Some(Platform::Gcp), [_] | [_, _]) => request.set(GCP_ADDRESS_NAMES, names.join(",")),
        (Some(Platform::Azure), [name]) if !internal => request.set(AZURE_ADDRESS_NAME, name),
        _ => {
            return Err(unusable(
                "a NamedAddress is an Elastic IP of an external NLB on AWS, one of two reserved addresses on GCP, \
                 or the one public IP on Azure",
            ));
        }
    }
    match (parameters.platform, &Vec::from_iter(ips.iter().copied())[..]) {
        (_, []) => {}
        // One for each subnet. The status shows only a hostname, so there is nothing to expect.
        (Some(Platform::Aws), all) if aws_type == ControllerNlb && internal && all.iter().all(IpAddr::is_ipv4) => {
            request.set(AWS_PRIVATE_IPS, listed());
            return Ok(());
        }
        (Some(Platform::Aws), _) => {
            return Err(unusable(
                "AWS takes IPv4 addresses only for an internal ControllerNLB; \
                 give an external NLB its Elastic IPs' allocation IDs, as NamedAddress",
            ));
        }
        (Some(Platform::Azure), pair @ ([_] | [IpAddr::V4(_), IpAddr::V6(_)])) => {
            for ip in pair {
                request.set(if ip.is_ipv4() { AZURE_IPV4 } else { AZURE_IPV6 }, ip);
            }
        }
        (_, [ip]) => request.load_balancer_ip = Some(*ip),
        (None | Some(Platform::BareMetal), [IpAddr::V4(_), IpAddr::V6(_)]) => request.set(METALLB_ADDRESSES, listed()),
        (Some(Platform::Gcp | Platform::IbmCloud), _) => return Err(unusable("this platform takes one IP address")),
        _ => return Err(unusable("a load balancer has at most one IPv4 and one IPv6 address")),
    }
    request.expected = ips;
    Ok(())
}

/// The parameter that an annotation of this key would undo, if it is set.
pub fn undone_by(key: &str, parameters: &Resolved) -> Option<&'static str> {
    let wanted = &parameters.load_balancer;
    if wanted.scope.is_some() && ABOUT_SCOPE.contains(&key) {
        Some("loadBalancer.scope")
    } else if wanted.address_pool.is_some() && key == METALLB_OLDER_POOL {
        Some("loadBalancer.addressPool")
    } else {
        None
    }
}

/// On bare metal the address is all that there is to a scope, so a Gateway may not pick it by annotation.
pub fn evades_scope(key: &str, parameters: &Resolved) -> bool {
    parameters.load_balancer.scope.is_some()
        && [METALLB_POOL, METALLB_OLDER_POOL, METALLB_ADDRESSES, METALLB_OLDER_ADDRESSES].contains(&key)
}

/// Those of `annotations` whose change takes a new load balancer.
pub fn fixed_at_creation(annotations: &Labels) -> Labels {
    let is_default = |key: &str, value: &str| (key, value) == (IBM_IP_TYPE, "public");
    let fixed =
        annotations.iter().filter(|(key, value)| FIXED_AT_CREATION.contains(&key.as_str()) && !is_default(key, value));
    fixed.map(|(key, value)| (key.clone(), value.clone())).collect()
}
