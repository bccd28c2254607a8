//! The application's processes, and the peers that they call.

use onetime_tests::{process::Process, receiver::Receiver, stripe::StripeStandIn};
use tokio::process::Command;

pub struct Peers {
    pub database_url: String,
    pub stripe: StripeStandIn,
    pub receiver: Receiver,
}

pub struct App {
    pub url: String,
    pub process: Process,
}

impl Peers {
    pub async fn start(database_url: &str) -> Self {
        let (stripe, receiver) = (StripeStandIn::start().await, Receiver::start().await);
        Self { database_url: database_url.into(), stripe, receiver }
    }

    pub async fn spawn(&self, quirk: &str, seed: u64) -> App {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fault-app"));
        command.env_clear().envs([
            ("DATABASE_URL", &*self.database_url),
            ("STRIPE_URL", &self.stripe.url),
            ("RECEIVER_URL", &self.receiver.url),
            ("SCHEMA", onetime::Schema::current().name().unwrap_or_default()),
            ("QUIRK", quirk),
            ("SEED", &seed.to_string()),
        ]);
        let mut process = Process::spawn(&mut command);
        App {
            url: process.after("listening on ").await.expect("the application did not start"),
            process,
        }
    }
}
