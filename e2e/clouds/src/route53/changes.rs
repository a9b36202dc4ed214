//! `ChangeResourceRecordSets`: changes apply in order, and all or none of them.

use roxmltree::{Document, Node};

use super::{NAMESPACE, error};
use crate::{
    Set, Zone,
    wire::{Reply, Request, ensure},
    zone::{bare, is_quoted_text},
};

const MAX_RECORDS: usize = 1_000;
const MAX_CHARACTERS: usize = 32_000;
const MAX_RECORDS_PER_SET: usize = 400;
/// The load balancers that tests make aliases to, and their hosted zones.
const ALIAS_TARGETS: [(&str, &str); 3] = [
    (".us-east-1.elb.amazonaws.com.", "Z35SXDOTRQ7X7K"),
    (".elb.us-east-1.amazonaws.com.", "Z26RNL4JYFTOTI"),
    (".elb.eu-west-1.amazonaws.com.", "Z2IFOLAFXWLO4F"),
];

pub fn parse<'a>(request: &'a Request, root: &str) -> Result<Document<'a>, Reply> {
    let document = std::str::from_utf8(&request.body).ok().and_then(|body| Document::parse(body).ok());
    document.filter(|document| document.root_element().has_tag_name((NAMESPACE, root))).ok_or_else(|| malformed(root))
}

/// The zone as it is after the request.
pub fn apply(zone: &Zone, request: &Request) -> Result<Zone, Reply> {
    let document = parse(request, "ChangeResourceRecordSetsRequest")?;
    let changes = child(child(document.root_element(), "ChangeBatch")?, "Changes")?;
    ensure(changes.first_element_child().is_some(), || malformed("Changes"))?;
    let mut zone = zone.clone();
    let (mut records, mut characters) = (0, 0);
    for change in changes.children().filter(Node::is_element) {
        let action = text(change, "Action")?;
        let set = read_set(child(change, "ResourceRecordSet")?)?;
        let weight = if action == "UPSERT" { 2 } else { 1 };
        records += weight * set.records.len();
        characters += weight * set.records.iter().map(|record| record.value.len()).sum::<usize>();
        ensure(records <= MAX_RECORDS, || refused("Number of records limit of 1000 exceeded."))?;
        ensure(characters <= MAX_CHARACTERS, || refused("RDATA character limit of 32000 exceeded."))?;
        match action {
            "CREATE" => create(&mut zone, set)?,
            "DELETE" => delete(&mut zone, &set)?,
            "UPSERT" => {
                zone.remove(&set.name, &set.kind);
                create(&mut zone, set)?;
            }
            _ => return Err(malformed("Action")),
        }
    }
    Ok(zone)
}

fn label(set: &Set) -> String {
    format!("resource record set [name='{}.', type='{}']", set.name, set.kind)
}

fn create(zone: &mut Zone, set: Set) -> Result<(), Reply> {
    zone.check(&set).map_err(|cause| refused(&cause))?;
    let is_quoted = set.kind != "TXT" || set.values().into_iter().all(is_quoted_text);
    ensure(is_quoted, || refused("A TXT value must be quoted strings of at most 255 characters"))?;
    ensure(set.records.len() <= MAX_RECORDS_PER_SET, || refused("Too many records in one set"))?;
    if let Some(alias_zone) = &set.alias_zone {
        let target = set.values().into_iter().collect::<String>();
        let is_there = ALIAS_TARGETS.iter().any(|(suffix, zone)| target.ends_with(suffix) && zone == alias_zone);
        ensure(is_there && set.kind != "CNAME", || refused("The alias target does not lie within the target zone"))?;
    }
    let is_new = zone.get(&set.name, &set.kind).is_none();
    ensure(is_new, || refused(&format!("Tried to create {} but it already exists", label(&set))))?;
    ensure(!zone.clashes(&set), || refused(&format!("{} conflicts with other records of that name", label(&set))))?;
    zone.put(set);
    Ok(())
}

fn delete(zone: &mut Zone, set: &Set) -> Result<(), Reply> {
    match zone.remove(&set.name, &set.kind).filter(|stored| stored.routing.is_none()) {
        Some(stored) if stored.has_same_data(set) => Ok(()),
        Some(_) => Err(refused(&format!("Tried to delete {} but the values provided do not match", label(set)))),
        None => Err(refused(&format!("Tried to delete {} but it was not found", label(set)))),
    }
}

/// The schema's elements are a sequence, so their order counts.
fn read_set(node: Node) -> Result<Set, Reply> {
    let (name, kind) = (text(node, "Name")?.replace("\\052", "*"), text(node, "Type")?);
    let elements: Vec<&str> = node.children().filter(Node::is_element).map(|child| child.tag_name().name()).collect();
    match elements.as_slice() {
        ["Name", "Type", "TTL", "ResourceRecords"] => {
            let ttl = text(node, "TTL")?.parse().map_err(|_| malformed("TTL"))?;
            let records = child(node, "ResourceRecords")?.children().filter(Node::is_element);
            Ok(Set::new(&name, kind, ttl, records.map(|record| text(record, "Value")).collect::<Result<Vec<_>, _>>()?))
        }
        ["Name", "Type", "AliasTarget"] => {
            let alias = child(node, "AliasTarget")?;
            text(alias, "EvaluateTargetHealth")?;
            let set = Set::new(&name, kind, 0, [bare(text(alias, "DNSName")?) + "."]);
            Ok(Set { alias_zone: Some(text(alias, "HostedZoneId")?.to_owned()), ..set })
        }
        _ => Err(malformed("ResourceRecordSet")),
    }
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Result<Node<'a, 'input>, Reply> {
    node.children().find(|child| child.has_tag_name((NAMESPACE, name))).ok_or_else(|| malformed(name))
}

fn text<'a>(node: Node<'a, '_>, name: &str) -> Result<&'a str, Reply> {
    child(node, name)?.text().ok_or_else(|| malformed(name))
}

fn malformed(element: &str) -> Reply {
    error(400, "InvalidInput", &format!("Invalid XML at {element}"))
}

fn refused(cause: &str) -> Reply {
    error(400, "InvalidChangeBatch", &format!("[{cause}]"))
}
