//! Schedules that random ones reach too seldom.

use std::time::Duration;

use portico_control_plane::credentials::Credentials;
use portico_routing::{Kind, ObjectId};

use super::credentials;
use super::scene::{Admits, Spec, backend_tls, class, default_gateway, gateway, grant, route, route_policy};
use super::simulation::Simulation;

type Edit = (ObjectId, Option<Spec>);

struct Schedule(Simulation, Credentials);

impl Schedule {
    /// The edits are in force before anything else happens.
    fn after(edits: impl IntoIterator<Item = Edit>) -> Self {
        let mut schedule = Self(Simulation::new(0), credentials());
        schedule.write(edits);
        schedule.settle();
        schedule
    }

    fn write(&mut self, edits: impl IntoIterator<Item = Edit>) {
        for (id, spec) in edits {
            self.0.write(id.clone(), spec.clone());
            assert_eq!(self.0.history.objects.get(&id), spec.as_ref(), "this edit would itself open a route");
        }
    }

    /// Makes the edits while the watches of these kinds deliver nothing, and lets 3 s pass.
    fn stalling(&mut self, kinds: &[Kind], edits: impl IntoIterator<Item = Edit>) {
        self.0.lags = kinds.iter().map(|kind| (*kind, Duration::from_secs(3600))).collect();
        self.write(edits);
        for _ in 0..60 {
            self.0.step(&mut self.1);
        }
    }

    fn settle(&mut self) {
        self.0.settle(&mut self.1);
    }
}

fn protection_of(number: u8) -> Edit {
    (route_policy(0), Some(Spec::Protection { target: route(number) }))
}

fn plain_route() -> Edit {
    (route(0), Some(Spec::Route { parent: Some(gateway(0)), has_backend: false }))
}

fn route_with_backend() -> Edit {
    (route(0), Some(Spec::Route { parent: Some(gateway(0)), has_backend: true }))
}

fn granted() -> Edit {
    (grant(), Some(Spec::Grant))
}

fn encrypted() -> Edit {
    (backend_tls(), Some(Spec::BackendTls))
}

fn admitting(gateway: ObjectId, admits: Admits) -> Edit {
    (gateway, Some(Spec::Gateway { admits }))
}

#[tokio::test]
async fn a_route_waits_for_its_deletion_when_two_edits_of_a_policy_around_its_life_arrive_at_once() {
    let mut schedule = Schedule::after([protection_of(1)]);
    schedule.stalling(&[Kind::SecurityPolicy], [protection_of(0), plain_route()]);
    schedule.stalling(&[Kind::HttpRoute], [(route(0), None), protection_of(1)]);
    schedule.settle();
}

#[tokio::test]
async fn a_grant_waits_for_the_tls_policy_of_the_backend_that_it_opens() {
    let mut schedule = Schedule::after([protection_of(0), route_with_backend()]);
    schedule.stalling(&[Kind::BackendTlsPolicy], [encrypted(), granted()]);
    schedule.settle();
}

#[tokio::test]
async fn a_gateway_waits_for_the_tls_policies_of_its_routes_backends() {
    let closed = admitting(gateway(0), Admits::Same);
    let mut schedule = Schedule::after([closed, protection_of(0), granted(), route_with_backend()]);
    schedule.stalling(&[Kind::BackendTlsPolicy], [encrypted(), admitting(gateway(0), Admits::All)]);
    schedule.settle();
}

#[tokio::test]
async fn a_policy_outlasts_the_grant_that_was_revoked_before_it() {
    for policy in [route_policy(0), backend_tls()] {
        let mut schedule = Schedule::after([protection_of(0), encrypted(), granted(), route_with_backend()]);
        schedule.stalling(&[Kind::ReferenceGrant], [(grant(), None), (policy, None)]);
        schedule.settle();
    }
}

#[tokio::test]
async fn the_deletion_of_a_tls_policy_does_not_overtake_a_route_that_waits() {
    let mut schedule = Schedule::after([protection_of(0), encrypted(), granted()]);
    schedule.stalling(&[Kind::Gateway], [admitting(gateway(0), Admits::Selector), route_with_backend()]);
    schedule.stalling(&[Kind::Gateway, Kind::HttpRoute], [(route(0), None), (backend_tls(), None)]);
    schedule.stalling(&[Kind::HttpRoute], []);
    schedule.settle();
}

#[tokio::test]
async fn a_policy_outlasts_the_default_gateway_that_was_deleted_before_it() {
    let default_route = (route(0), Some(Spec::Route { parent: None, has_backend: false }));
    let mut schedule = Schedule::after([admitting(default_gateway(), Admits::All), protection_of(0), default_route]);
    schedule.stalling(&[Kind::GatewayClass], [(class(), None), (class(), Some(Spec::Class))]);
    schedule.stalling(&[Kind::GatewayClass], [(default_gateway(), None), (route_policy(0), None)]);
    schedule.settle();
}

#[tokio::test]
async fn a_watch_that_has_not_noticed_a_restore_of_etcd_confirms_nothing() {
    let mut schedule = Schedule::after([]);
    let backup = schedule.0.history.version();
    let later_edits = (0..10).flat_map(|_| [protection_of(1), (route_policy(0), None)]);
    schedule.stalling(&[], later_edits.chain([admitting(gateway(0), Admits::Selector)]));
    schedule.0.history.restore(backup);
    schedule.0.list_anew(Kind::HttpRoute);
    schedule.stalling(&[], [protection_of(0), plain_route()]);
    schedule.settle();
}
