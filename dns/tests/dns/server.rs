//! The built-in server, as `dig` sees it.

use std::{net::SocketAddr, sync::Arc};

use portico_dns::{
    providers::stored::{Authority, Document, StoredZone},
    server::{Catalog, CatalogStore, Server, served_serial},
    *,
};

use crate::{bind::*, memory::*};

const RECORDS: [&str; 8] = [
    "example.com A 192.0.2.1",
    "*.apps.example.com A 192.0.2.2 192.0.2.3",
    "*.apps.example.com AAAA 2001:db8::2",
    "x.y.apps.example.com A 192.0.2.4",
    "*.alias.example.com CNAME www.apps.example.com",
    "out.example.com CNAME lb.example.net",
    "dangling.example.com CNAME nothing.example.com",
    "loop.example.com CNAME loop.example.com",
];

async fn serve(catalog: &Catalog) -> SocketAddr {
    let server = Server::bind("127.0.0.1:0".parse().unwrap(), catalog.clone()).await.unwrap();
    let address = server.local_addr();
    tokio::spawn(server.run());
    address
}

async fn start(records: &[&str]) -> (SocketAddr, Arc<StoredZone>) {
    let catalog = Catalog::default();
    let zone = Arc::new(StoredZone::new(name("example.com"), Arc::new(CatalogStore::new(catalog.clone()))));
    let addresses = ["192.0.2.53".parse().unwrap()].into();
    let authority = Authority { name_servers: vec![name("ns.example.com")], addresses };
    assert!(zone.set_authority(&authority, Some(&[].into())).await.unwrap());
    zone.apply(&records.iter().map(|text| Change::Create(set(text))).collect::<Vec<_>>()).await.unwrap();
    (serve(&catalog).await, zone)
}

/// The status, whether the answer is authoritative, its records, and whether it has an SOA for negative caching.
async fn verdict(server: SocketAddr, question: &str) -> (String, bool, Vec<String>, bool) {
    let output = dig(server, question).await;
    let after = |start: &str| output.split_once(start).map_or("", |(_, rest)| rest);
    let section = |title: &str| after(title).lines().skip(1).take_while(|line| !line.is_empty()).map(str::to_owned);
    let mut answers: Vec<String> = section("ANSWER SECTION").collect();
    answers.sort();
    let is_negative = section("AUTHORITY SECTION").any(|line| line.starts_with("example.com. 30 IN SOA"));
    let status = after("status: ").split(',').next().unwrap().to_owned();
    (status, after(";; flags:").split(';').next().unwrap().contains(" aa"), answers, is_negative)
}

#[tokio::test]
async fn it_answers_as_bind_does_over_udp_and_tcp() {
    let ((server, _), bind) = tokio::join!(start(&RECORDS[..7]), Bind::start("example.com"));
    let changes: Vec<_> = RECORDS[..7].iter().map(|text| Change::Create(set(text))).collect();
    bind.provider().await.apply(&changes).await.unwrap();
    for (question, status, answers) in [
        ("example.com A", "NOERROR", 1),
        ("example.com AAAA", "NOERROR", 0),
        ("missing.example.com A", "NXDOMAIN", 0),
        ("a.apps.example.com A", "NOERROR", 2),
        ("a.b.c.apps.example.com AAAA", "NOERROR", 1),
        ("a.apps.example.com MX", "NOERROR", 0),
        ("*.apps.example.com A", "NOERROR", 2),
        ("a.*.apps.example.com A", "NXDOMAIN", 0),
        ("apps.example.com A", "NOERROR", 0),
        ("y.apps.example.com A", "NOERROR", 0),
        ("z.y.apps.example.com A", "NXDOMAIN", 0),
        ("x\\.y.apps.example.com A", "NOERROR", 2),
        ("a.alias.example.com A", "NOERROR", 3),
        ("a.alias.example.com CNAME", "NOERROR", 1),
        ("a.alias.example.com TXT", "NOERROR", 1),
        ("out.example.com A", "NOERROR", 1),
        ("dangling.example.com A", "NXDOMAIN", 1),
        ("example.net A", "REFUSED", 0),
        ("notexample.com A", "REFUSED", 0),
        ("+edns=1 +noednsnegotiation example.com A", "BADVERS", 0),
    ] {
        let expected = verdict(bind.address, question).await;
        assert_eq!((expected.0.as_str(), expected.2.len()), (status, answers), "{question}");
        for transport in ["+notcp", "+tcp"] {
            assert_eq!(verdict(server, &format!("{transport} {question}")).await, expected, "{question}");
        }
    }
}

#[tokio::test]
async fn it_serves_its_soa_and_name_servers_and_nothing_it_should_not() {
    let (server, zone) = start(&RECORDS).await;
    let serial = served_serial(server, &name("example.com")).await.unwrap();
    let soa = format!("ns.example.com. hostmaster.example.com. {serial} 3600 600 1209600 30");
    assert_eq!(dig(server, "+short example.com SOA").await, soa);
    let delegation = dig(server, "example.com NS").await;
    assert!(delegation.contains("IN NS ns.example.com.") && delegation.contains("ns.example.com. 300 IN A 192.0.2.53"));
    assert_eq!(
        verdict(server, "+recurse MiXed.APPS.example.com AAAA").await.2,
        ["MiXed.APPS.example.com. 30 IN AAAA 2001:db8::2"]
    );
    assert!(dig(server, "+recurse example.net").await.contains("recursion requested but not available"));
    assert_eq!(verdict(server, "loop.example.com A").await.2.len(), 1);
    assert_eq!(verdict(server, "a.apps.example.com ANY").await.2.len(), 2);
    assert!(dig(server, "example.com AXFR").await.contains("Transfer failed"));
    assert_eq!(verdict(server, "example.com CH TXT").await.0, "REFUSED");
    assert_eq!(verdict(server, "+opcode=update example.com SOA").await.0, "NOTIMP");

    let mut portico = Installation::new(zone, options("one"));
    let claims = [claim("a/g", 1, "ns.example.com A 192.0.2.9"), claim("a/g", 1, "new.example.com A 192.0.2.9")];
    assert_refused(&portico.pass(&claims).await[0], "does not own");
    assert_eq!(dig(server, "+short new.example.com").await, "192.0.2.9");
    assert!(served_serial(server, &name("example.com")).await.unwrap() > serial);
}

#[tokio::test]
async fn an_answer_too_long_for_udp_sends_the_client_to_tcp() {
    let addresses: Vec<String> = (1..=30).map(|host| format!("2001:db8::{host}")).collect();
    let (server, _) = start(&[&format!("big.example.com AAAA {}", addresses.join(" "))]).await;
    assert!(dig(server, "+noedns +ignore big.example.com AAAA").await.contains("flags: qr aa tc;"));
    assert_eq!(verdict(server, "+noedns big.example.com AAAA").await.2.len(), 30);
    assert_eq!(verdict(server, "+ignore big.example.com AAAA").await.2.len(), 30);
}

#[tokio::test]
async fn bare_hostnames_are_answered_like_listeners_match() {
    let catalog = Catalog::default();
    let server = serve(&catalog).await;
    let hostnames = ["*.apps.example.com", "a.b.apps.example.com", "www.example.org"].map(name);
    catalog.answer_for(hostnames, &["127.0.0.1".parse().unwrap()]);
    for hostname in ["x.apps.example.com", "b.apps.example.com", "x.a.b.apps.example.com", "www.example.org"] {
        assert_eq!(dig(server, &format!("+short {hostname}")).await, "127.0.0.1", "{hostname}");
    }
    assert_eq!(verdict(server, "x.www.example.org").await.0, "NXDOMAIN");
    catalog.answer_for([], &[]);
    assert_eq!(verdict(server, "www.example.org").await.0, "REFUSED");
}

#[test]
fn damaged_requests_never_panic_and_replies_get_no_reply() {
    let catalog = Catalog::default();
    catalog.answer_for([name("*.example.com")], &["127.0.0.1".parse().unwrap()]);
    let request = b"\x12\x34\0\0\0\x01\0\0\0\0\0\x01\x01a\x07example\x03com\0\0\x01\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0";
    assert_eq!(catalog.respond(&catalog.respond(request, true).unwrap(), true), None);
    assert_eq!(catalog.respond(&request[..20], true).unwrap()[3] & 0xf, 1, "FORMERR");
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut damaged = request.to_vec();
        (0..rng.u8(1..4)).for_each(|_| damaged[rng.usize(..request.len())] = rng.u8(..));
        damaged.truncate(rng.usize(..request.len() * 3));
        if let Some(reply) = catalog.respond(&damaged, true) {
            assert_eq!(reply[..2], damaged[..2]);
        }
    }
}

#[test]
fn a_stored_zone_keeps_its_format() {
    let text = "zone example.com\nserial 7\nserver ns.example.com\naddress 192.0.2.53\n\
                record *.apps 30 A 192.0.2.1\nrecord *.apps 30 A 192.0.2.2\nrecord @ 60 TXT two words\n";
    let document: Document = text.parse().unwrap();
    assert_eq!(document.to_string(), text);
    assert_eq!(format!("{text}later fact\n").parse(), Ok(document));
    assert!(format!("{text}record www\n").parse::<Document>().unwrap_err().to_string().contains("line 8"));
}

#[tokio::test]
async fn a_full_zone_refuses_more_but_still_deletes() {
    let (_, zone) = start(&[]).await;
    let large = |index: usize| set(&format!("t{index}.example.com TXT {}", "x".repeat(60_000)));
    zone.apply(&(0..16).map(|index| Change::Create(large(index))).collect::<Vec<_>>()).await.unwrap();
    assert!(zone.apply(&[Change::Create(large(16))]).await.unwrap_err().message.contains("full"));
    zone.apply(&[Change::Delete(large(0))]).await.unwrap();
}
