//! What a reconcile's log lines say about it.

use std::sync::Arc;

use portico_runtime::{Key, Queue};
use tokio::sync::{Notify, watch};

use crate::support::{in_time, replica};

#[tokio::test]
async fn a_reconciles_warning_names_its_controller_and_object() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let lines = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_ansi(false);
    // The test's tasks all run on this thread.
    let _logging = tracing::subscriber::set_default(lines.with_writer(log.reopen().unwrap()).finish());

    let (runtime, done) = (replica("default", "test").await, Arc::new(Notify::new()));
    let (_active, active) = watch::channel(true);
    let notify = done.clone();
    let reconcile = move |_| {
        let notify = notify.clone();
        async move {
            tokio::task::yield_now().await;
            tracing::warn!("something is wrong");
            notify.notify_one();
            Ok(None)
        }
    };
    Queue::default().spawn(&runtime, "proxy", active, || vec![Key::new("shop", "web")], reconcile);
    in_time(done.notified()).await;

    let text = std::fs::read_to_string(log.path()).unwrap();
    let line = text.lines().find(|line| line.ends_with("something is wrong")).unwrap();
    assert!(line.contains(r#"reconcile{controller="proxy" object=shop/web}"#), "{line}");
}
