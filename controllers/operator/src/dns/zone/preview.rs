//! What the operator would change in each zone, worked out from outside it and without writing anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use portico_dns::{Claim, Credentials, Intent, OwnerId, ProviderError, Verdict};
use serde::Serialize;

use super::connect::{self, IDENTIFYING_NAMESPACE};
use crate::dns::objects::{DNS_RECORD, Record, Zone, Zones};
use crate::dns::providers::{DNS_ZONE, api_failure};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub zone: String,
    pub domain: String,
    pub dry_run: bool,
    pub changes: Vec<String>,
    /// The DNSRecords that the zone does not take, and why.
    pub refused: BTreeMap<String, String>,
    pub orphans: Vec<String>,
    /// Why the zone could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Previews the zones named in `only`, or all if it is empty. `namespace` is the operator's.
pub async fn preview(
    client: Client,
    namespace: &str,
    controller_name: &str,
    only: &[String],
) -> anyhow::Result<Vec<Preview>> {
    let all = ListParams::default();
    let zones = Api::<DynamicObject>::all_with(client.clone(), &DNS_ZONE);
    let zones = zones.list(&all).await.context("cannot list DNSZones")?;
    let records = Api::<DynamicObject>::all_with(client.clone(), &DNS_RECORD);
    let records = records.list(&all).await.context("cannot list DNSRecords")?;
    let namespaces =
        Api::<Namespace>::all(client.clone()).list_metadata(&all).await.context("cannot list Namespaces")?;
    let namespaces: BTreeMap<String, _> = namespaces.into_iter().map(|it| (it.name_any(), it.metadata)).collect();
    let cluster = namespaces.get(IDENTIFYING_NAMESPACE).and_then(|metadata| metadata.uid.as_ref());
    let owner = OwnerId::derive(cluster.context("cannot identify the cluster")?, controller_name);
    let zones = zones.into_iter().filter_map(Zone::read).filter(|zone| zone.spec.controller_name == controller_name);
    let zones = Zones(zones.map(Arc::new).collect());
    let records = records.into_iter().filter_map(Record::read);
    let mut records: Vec<Record> =
        records.filter(|record| record.api.spec.controller_name == controller_name).collect();
    // The operator would add the finalizer first, and then publish.
    for record in records.iter_mut().filter(|record| !record.is_deleting()) {
        record.has_finalizer = true;
    }
    if let Some(unknown) = only.iter().find(|name| zones.0.iter().all(|zone| zone.key.name != **name)) {
        anyhow::bail!("{controller_name} has no DNSZone {unknown}");
    }

    let mut previews = Vec::new();
    for zone in zones.0.iter().filter(|zone| only.is_empty() || only.contains(&zone.key.name)) {
        let (domain, dry_run) = (zone.domain.to_string(), zone.spec.dry_run);
        let mut preview = Preview { zone: zone.key.name.clone(), domain, dry_run, ..Preview::default() };
        let mut claims = Vec::new();
        for record in records.iter().filter(|record| zones.is_selected(record, zone)) {
            let labels = namespaces.get(record.tenant()).and_then(|metadata| metadata.labels.as_ref());
            let Some(claim) = zone.claim(record, labels) else { continue };
            if let Some(fault) = &record.fault {
                preview.refused.insert(record.key.to_string(), fault.to_string());
            } else if claim.intent == Intent::Denied
                && let Some(denial) = zone.denial(record, labels)
            {
                preview.refused.insert(record.key.to_string(), denial.message);
            }
            claims.push(claim);
        }
        match plan(&client, namespace, zone, &zones, &owner, &claims).await {
            Ok(plan) => {
                preview.changes = plan.updates.iter().flat_map(|(name, update)| update.describe(name)).collect();
                let orphans = plan.orphans.iter().filter(|orphan| !zones.leaves_to_sibling(&orphan.name, zone));
                preview.orphans = orphans.map(|orphan| orphan.name.to_string()).collect();
                for (claim, verdict) in claims.iter().zip(plan.verdicts) {
                    if let Verdict::Refused(refusal) = verdict {
                        preview.refused.insert(format!("{}/{}", claim.publisher(), claim.id), refusal.to_string());
                    }
                }
            }
            Err(error) => preview.error = Some(error.message),
        }
        previews.push(preview);
    }
    Ok(previews)
}

async fn plan(
    client: &Client,
    namespace: &str,
    zone: &Zone,
    zones: &Zones,
    owner: &OwnerId,
    claims: &[Claim],
) -> Result<portico_dns::Plan, ProviderError> {
    let options = connect::options(zone, zones, owner)?;
    let credentials = match connect::secret_key(zone, namespace) {
        None => Credentials::default(),
        Some(key) => {
            let secret = Api::<Secret>::namespaced(client.clone(), &key.namespace).get_opt(&key.name).await;
            connect::credentials(&key, secret.map_err(|error| api_failure("read the zone's Secret", &error))?)?
        }
    };
    let provider = connect::connect(client, namespace, zone, credentials, portico_dns::HttpSettings::default()).await?;
    let listing = provider.list().await?.into_iter().collect();
    Ok(portico_dns::plan(claims, &listing, &options, &*provider))
}
