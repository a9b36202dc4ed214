//! A zone whose document is lost and rebuilt.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use portico_dns::{
    providers::stored::{Authority, Document, Store, StoredZone},
    *,
};

use crate::memory::*;

#[derive(Default)]
struct Losable(Mutex<Option<Document>>);

impl Losable {
    fn document(&self) -> Option<Document> {
        self.0.lock().unwrap().clone()
    }

    fn lose(&self) -> Document {
        self.0.lock().unwrap().take().unwrap()
    }
}

#[async_trait]
impl Store for Losable {
    async fn load(&self) -> Result<Option<(Document, String)>, ProviderError> {
        Ok(self.document().map(|document| (document, String::new())))
    }

    async fn save(&self, document: &Document, _version: Option<&str>) -> Result<(), ProviderError> {
        *self.0.lock().unwrap() = Some(document.clone());
        Ok(())
    }

    async fn has_propagated(&self, _serial: u32) -> Result<bool, ProviderError> {
        Ok(true)
    }
}

fn stored_zone() -> (Arc<Losable>, Arc<StoredZone>) {
    let store = Arc::new(Losable::default());
    (store.clone(), Arc::new(StoredZone::new(name("example.com"), store)))
}

#[tokio::test]
async fn a_lost_zone_is_complete_only_once_it_has_every_name_again() {
    let (store, zone) = stored_zone();
    let authority = Authority { name_servers: vec![name("ns.example.net")], ..Authority::default() };
    let mut portico = Installation::new(zone.clone(), options("one"));
    let claims = [claim("a/g", 1, "app.example.com A 192.0.2.1"), claim("a/g", 2, "www.example.com A 192.0.2.1")];
    let wanted = portico.pass_after(0.0, &claims).await.wanted_names;
    assert!(zone.set_authority(&authority, Some(&wanted)).await.unwrap());
    let lost = store.lose();

    for known in [Some(&wanted), None] {
        assert!(!zone.set_authority(&authority, known).await.unwrap());
        assert_eq!(store.document(), None);
    }
    portico.pass(&claims[..1]).await;
    assert!(!zone.set_authority(&authority, Some(&wanted)).await.unwrap());
    assert!(!store.document().unwrap().is_complete());

    portico.pass(&claims).await;
    assert!(zone.set_authority(&authority, Some(&wanted)).await.unwrap());
    let rebuilt = store.document().unwrap();
    assert!(rebuilt.is_complete());
    assert_eq!(rebuilt.contents(), lost.contents());
}

#[tokio::test]
async fn a_rebuilt_zone_goes_on_from_a_serial_that_was_ahead_of_the_clock() {
    let (store, zone) = stored_zone();
    let create = |index: usize| [Change::Create(set(&format!("n{index}.example.com A 192.0.2.1")))];
    for index in 0..50 {
        zone.apply(&create(index)).await.unwrap();
    }
    let lost = store.lose();
    zone.apply(&create(0)).await.unwrap();
    assert!(store.document().unwrap().serial > lost.serial);
}

#[tokio::test]
async fn a_zone_waits_for_a_name_that_failed_but_not_for_one_that_was_rejected() {
    let claims = [claim("a/g", 1, "app.example.com A 192.0.2.1")];
    for (failure, is_wanted) in [(ErrorKind::Retryable, true), (ErrorKind::Permanent, false)] {
        let zone = Memory::new(ATOMIC, &[]);
        zone.state().poison = Some((name("app.example.com"), failure));
        let report = Installation::new(zone, options("one")).pass_after(0.0, &claims).await;
        assert_eq!(report.wanted_names.contains(&name("app.example.com")), is_wanted, "{failure:?}");
    }
}
