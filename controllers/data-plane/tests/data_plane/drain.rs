//! When a draining proxy counts as busy.

use portico_data_plane::drain::is_busy;

#[test]
fn only_users_requests_unsent_bytes_and_other_connections_count() {
    let idle = "http.admin.downstream_rq_active: 1
http.portico_status.downstream_rq_active: 1
listener.admin.downstream_cx_active: 1
listener.portico_status.downstream_cx_active: 1
http.web.downstream_cx_active: 2
http.web.downstream_rq_active: 0
listener.0.0.0.0_80.downstream_cx_active: 2
listener.0.0.0.0_80.worker_0.downstream_cx_active: 2
";
    assert!(!is_busy(idle));
    for work in [
        "http.other.downstream_rq_active: 1",
        "http.other.downstream_cx_tx_bytes_buffered: 512",
        "listener.[__]_5432.downstream_cx_active: 1",
    ] {
        assert!(is_busy(&format!("{idle}{work}\n")), "{work}");
    }
}
