//! Gates that share a PostgreSQL store and no state folder.

use leastwise::{Gate, Options, Revocation};

use super::{READS, Serving, eventually};
use crate::approvals::postgres;
use crate::project::Project;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_revocation_reaches_a_running_replica_which_serves_on_through_an_outage() {
    let server = postgres::Postgres::start();
    let policy = format!("{READS}store.url = '{}'", server.database("shared"));
    let (replica, other) = (Serving::new(&policy), Project::new(&policy));
    let (ana, bo) = (replica.token("--user ana"), replica.token("--user bo"));
    replica.check(&ana).ok();

    let (policy, state) = (other.root.join("leastwise.toml"), other.top.join("state"));
    let other = Gate::open(Options { policy, state, root: None }).unwrap();
    let revoke = |user: &str| other.revoke(Revocation::User { user: user.into(), tenant: None });
    revoke("ana").unwrap();
    eventually("the replica hears of it", || replica.check(&ana).status == 401);

    server.stop();
    eventually("the outage is reported", || replica.stderr().contains("revoked elsewhere"));
    replica.check(&ana).expect(401, "revoked");
    replica.check(&bo).ok();

    server.resume("");
    revoke("bo").unwrap();
    eventually("the replica hears again", || replica.check(&bo).status == 401);
}
