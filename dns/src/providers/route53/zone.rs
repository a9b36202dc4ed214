//! Finds the hosted zone that the settings mean.

use aws_sdk_route53::types::{HostedZone, TagResourceType};

use super::{Session, Settings, incomplete};
use crate::{
    Connection, Name, ProviderError,
    providers::cloud::{bad_settings, check_zone, visibility},
};

const ZONES_PER_TAG_REQUEST: usize = 10;

pub async fn find(session: &Session, settings: &Settings, connection: &Connection) -> Result<String, ProviderError> {
    if let Some(id) = settings.hosted_zone_id.as_deref().map(bare_id) {
        let zone = session.read(|client| client.get_hosted_zone().id(id).send()).await?.hosted_zone;
        let zone = zone.ok_or_else(|| incomplete("what the hosted zone is for"))?;
        check_zone(connection, id, &zone.name, is_private(&zone))?;
        return Ok(id.to_owned());
    }
    let mut ids = with_domain(session, connection).await?;
    let mut wanted = format!("{} hosted zone for {}", visibility(connection.private), connection.domain);
    if !settings.tags.is_empty() {
        ids = with_tags(session, settings, &ids).await?;
        wanted.push_str(" with these tags");
    }
    match ids.as_slice() {
        [id] => Ok(id.clone()),
        [] => Err(bad_settings(format!("the account has no {wanted}"))),
        several => Err(bad_settings(format!(
            "the account has more than one {wanted} ({}): choose one with hostedZoneID or tags",
            several.join(", ")
        ))),
    }
}

async fn with_domain(session: &Session, connection: &Connection) -> Result<Vec<String>, ProviderError> {
    let fits =
        |zone: &&HostedZone| Name::listed(&zone.name) == connection.domain && is_private(zone) == connection.private;
    let mut ids = Vec::new();
    let mut marker = None;
    loop {
        let page = session.read(|client| client.list_hosted_zones().set_marker(marker.clone()).send()).await?;
        ids.extend(page.hosted_zones.iter().filter(fits).map(|zone| bare_id(&zone.id).to_owned()));
        if !page.is_truncated {
            return Ok(ids);
        }
        marker = Some(page.next_marker.ok_or_else(|| incomplete("where its list of hosted zones continues"))?);
    }
}

async fn with_tags(session: &Session, settings: &Settings, ids: &[String]) -> Result<Vec<String>, ProviderError> {
    let mut tagged = Vec::new();
    for ids in ids.chunks(ZONES_PER_TAG_REQUEST) {
        let reply = session.read(|client| {
            let request = client.list_tags_for_resources().resource_type(TagResourceType::Hostedzone);
            request.set_resource_ids(Some(ids.to_vec())).send()
        });
        for zone in reply.await?.resource_tag_sets {
            let has = |(key, value): (&String, &String)| {
                zone.tags().iter().any(|tag| tag.key() == Some(key) && tag.value().unwrap_or_default() == value)
            };
            if settings.tags.iter().all(has) {
                tagged.extend(zone.resource_id().map(|id| bare_id(id).to_owned()));
            }
        }
    }
    Ok(tagged)
}

fn is_private(zone: &HostedZone) -> bool {
    zone.config.as_ref().is_some_and(|config| config.private_zone)
}

fn bare_id(id: &str) -> &str {
    id.trim().trim_start_matches("/hostedzone/")
}
