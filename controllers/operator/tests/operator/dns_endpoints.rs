//! A zone for external-dns, rebuilt from its DNSEndpoint.

use portico_dns::providers::stored::Document;
use portico_dns::{Marker, Name};
use portico_operator::dns::providers::endpoints::{endpoints, holders, restore};

#[test]
fn every_record_and_its_holder_can_be_read_back() {
    let marker = |namespace: &str, name: &str, types: &str| {
        let location = Marker::location(&Name::listed(name), &Name::listed("example.com"));
        let location = location.as_str().trim_end_matches(".example.com");
        format!(
            "record {location} 300 TXT heritage=portico,v=1,owner=one,namespace={namespace},name={name},types={types}"
        )
    };
    let lines = [
        "zone example.com",
        "record @ 30 A 192.0.2.1",
        "record @ 30 A 192.0.2.2",
        "record @ 30 AAAA 2001:db8::1",
        &marker("shop", "example.com", "A+AAAA"),
        "record *.apps 60 CNAME lb.example.net",
        &marker("blog", "*.apps.example.com", "CNAME"),
        "record unheld 30 A 192.0.2.3",
    ];
    let document: Document = lines.join("\n").parse().unwrap();
    let handed_over = endpoints(&document);
    assert_eq!(handed_over.as_array().unwrap().len(), 4, "markers are not handed over");
    assert_eq!(restore(&document.domain, &handed_over, &holders(&document)), document);
    assert_eq!(endpoints(&restore(&document.domain, &handed_over, "damaged")), handed_over);
}
