//! What every provider must do. Each scenario runs against each of them.

mod changes;
mod moto;
pub mod publishing;
pub mod subject;

use portico_clouds::Cloud;
use subject::Subject;

/// The scenarios in `strict` need a service that enforces conditions, which moto does not.
macro_rules! contract {
    (always: $always:tt, strict: $strict:tt, subjects: { $($name:ident: $subject:expr,)* }) => {
        $(mod $name {
            use super::*;
            contract!(@tests $subject, $always);
            contract!(@tests $subject, $strict);
        })*
        contract!(@moto $always);
    };
    (@tests $subject:expr, [$($file:ident::$scenario:ident,)*]) => {
        $(#[tokio::test]
        async fn $scenario() {
            $file::$scenario(&$subject.await).await;
        })*
    };
    (@moto [$($file:ident::$scenario:ident,)*]) => {
        /// One test, since moto takes seconds to start.
        #[tokio::test]
        async fn route53_keeps_the_contract_against_moto() {
            let moto = moto::Moto::start().await;
            $($file::$scenario(&moto.new_zone().await).await;)*
        }
    };
}

contract! {
    always: [
        changes::every_kind_of_record_is_listed_as_written,
        changes::a_set_can_be_replaced_kept_and_deleted,
        publishing::a_name_follows_its_load_balancer_and_leaves_nothing_behind,
        publishing::foreign_records_are_left_alone,
        publishing::drift_is_repaired,
        publishing::two_installations_share_a_zone,
        publishing::more_names_than_fit_in_a_page_or_batch_are_published_once,
    ],
    strict: [
        changes::a_stale_change_conflicts_and_writes_nothing,
        changes::a_cname_shares_its_name_with_nothing,
        changes::racing_creations_are_never_merged,
    ],
    subjects: {
        route53: Subject::cloud(Cloud::Route53),
        google: Subject::cloud(Cloud::Google),
        azure_public: Subject::cloud(Cloud::AzurePublic),
        azure_private: Subject::cloud(Cloud::AzurePrivate),
        ibm_cis: Subject::cloud(Cloud::IbmCis),
        ibm_dns_services: Subject::cloud(Cloud::IbmDnsServices),
        rfc2136: Subject::bind(),
        built_in: Subject::built_in(),
    }
}
