use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::poll;
use portico_runtime::Fence;
use tokio::sync::oneshot;
use tokio::time::Instant;

#[tokio::test]
async fn work_that_wakes_after_the_lease_has_lapsed_waits_for_its_renewal() {
    let (fence, (wake, woken), has_written) = (Fence::default(), oneshot::channel(), AtomicBool::new(false));
    let mut work = pin!(fence.clone().guard(async {
        woken.await.unwrap();
        has_written.store(true, Ordering::Relaxed);
    }));
    assert!(poll!(&mut work).is_pending());

    fence.close_at(Instant::now());
    wake.send(()).unwrap();
    assert!(poll!(&mut work).is_pending() && !has_written.load(Ordering::Relaxed));

    fence.close_at(Instant::now() + Duration::from_secs(3600));
    assert!(poll!(&mut work).is_ready() && has_written.load(Ordering::Relaxed));
}
