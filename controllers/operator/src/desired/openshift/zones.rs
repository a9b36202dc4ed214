//! The DNSZones that a cluster's Infrastructure and DNS objects describe.

use portico_crds::Visibility;
use serde_json::{Value, json};

use super::{SECRET, text};
use crate::json::variant;

/// The spec of the cluster's zone of this visibility, if it has one on a cloud that Portico can write to. In its
/// `provider`, null stands for a setting that the cluster could have and does not.
pub fn zone(platform: &Value, dns: &Value, visibility: Visibility, controller_name: &str) -> Option<Value> {
    let is_private = visibility == Visibility::Private;
    let base = text(&dns["baseDomain"])?.trim_end_matches('.');
    let zone = dns[if is_private { "privateZone" } else { "publicZone" }].as_object()?;
    let id = zone.get("id").and_then(text);
    // OpenShift does not say what a zone's apex is. Its installer makes a private zone for the cluster's domain, and
    // takes an existing one for the domain above.
    let above = base.split_once('.').map_or(base, |(_, above)| above);
    let usual = if is_private { base } else { above };
    let (domain, provider) = match platform["type"].as_str()? {
        "AWS" => {
            let aws = &platform["aws"];
            // A zone without an ID is found by its tags.
            let tags = match id {
                Some(_) => None,
                None => Some(zone.get("tags")?.as_object().filter(|tags| !tags.is_empty())?),
            };
            let role = if is_private { private_zone_role(dns) } else { None };
            let route53 = json!({
                "hostedZoneID": id,
                "tags": tags,
                "region": text(&aws["region"]),
                "assumeRoleARN": role,
                "endpoint": endpoint(aws, "route53"),
                "stsEndpoint": endpoint(aws, "sts"),
            });
            (usual, json!({"route53": route53}))
        }
        "GCP" => {
            let names_its_project = id?.contains('/');
            let project = if names_its_project { None } else { text(&platform["gcp"]["projectID"]) };
            (usual, json!({"google": {"managedZone": id?, "project": project}}))
        }
        "Azure" => {
            let cloud = text(&platform["azure"]["cloudName"]).unwrap_or("AzurePublicCloud");
            let cloud: portico_crds::AzureCloud = variant(cloud)?;
            (id?.rsplit('/').next()?, json!({"azure": {"zoneID": id?, "cloud": cloud}}))
        }
        kind @ ("IBMCloud" | "PowerVS") => {
            let ibm = &platform[kind.to_lowercase()];
            let (instance, service) =
                if is_private { ("dnsInstanceCRN", "DNSServices") } else { ("cisInstanceCRN", "CIS") };
            let settings = json!({
                "instanceCRN": text(&ibm[instance])?,
                "zoneID": id?,
                "endpoint": endpoint(ibm, service),
                "tokenEndpoint": endpoint(ibm, "IAM"),
            });
            (above, json!({"ibm": settings}))
        }
        _ => return None,
    };
    Some(json!({
        "controllerName": controller_name,
        "domain": domain.to_lowercase(),
        "subdomains": [base],
        "visibility": visibility,
        "shadowsPublic": is_private,
        "provider": provider,
        "credentialsSecretRef": {"name": SECRET},
        "allowedNamespaces": {"from": "All"},
    }))
}

pub(super) fn private_zone_role(dns: &Value) -> Option<&str> {
    text(&dns["platform"]["aws"]["privateZoneIAMRole"])
}

fn endpoint<'a>(cloud: &'a Value, service: &str) -> Option<&'a str> {
    let mut endpoints = cloud["serviceEndpoints"].as_array()?.iter();
    text(&endpoints.find(|it| it["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(service)))?["url"])
}
