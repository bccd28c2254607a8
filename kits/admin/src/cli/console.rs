//! Serves the console on loopback. The token is the first part of every address: a cookie would also
//! go to every other port of this machine.

use std::{collections::HashMap, net::Ipv4Addr};

use axum::{Router, extract::Path, http::StatusCode};
use onetime::{Error, ErrorKind, Partition};
use onetime_admin::{Admin, Visitor};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::report::Report;

#[derive(clap::Args)]
pub struct Command {
    /// The port on 127.0.0.1; by default a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Allow no actions
    #[arg(long)]
    read_only: bool,
    /// Allow opening payloads and results
    #[arg(long)]
    payloads: bool,
    /// Show only this partition
    #[arg(long)]
    partition: Option<String>,
    /// Show and read times in this zone, such as Europe/Berlin
    #[arg(long, default_value = "UTC")]
    time_zone: String,
    /// Your name in the log of actions
    #[arg(long, env = "USER", default_value = "console")]
    name: String,
}

impl Command {
    pub async fn run(self, admin: Admin) -> Result<Report, Error> {
        let visitor = if self.read_only {
            Visitor::reader(self.name)
        } else {
            Visitor::operator(self.name).may_erase(true)
        };
        let partition = self.partition.map(Partition::tenant_or_global).transpose()?;
        let visitor = partition.into_iter().fold(
            visitor.sees_payloads(self.payloads).time_zone(&self.time_zone)?,
            Visitor::confined_to,
        );
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|cause| Error::other(cause.to_string()))?;
        let token = hex::encode(random);

        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await.map_err(|cause| {
                Error::new(
                    ErrorKind::Misconfigured,
                    format!("cannot listen on port {}: {cause}", self.port),
                )
            })?;
        let address = listener.local_addr().map_err(Error::other)?;
        println!(
            "Open http://{address}/{token}\nWhoever has this address has your access. Ctrl-C ends it."
        );
        tracing_subscriber::fmt().with_writer(std::io::stderr).init();

        let console = admin.console(async move |Path(path): Path<HashMap<String, String>>| {
            let is_right = path
                .get("token")
                .is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into());
            let refusal =
                (StatusCode::UNAUTHORIZED, "Open the address that `onetime console` printed.");
            is_right.then_some(visitor).ok_or(refusal)
        });
        axum::serve(listener, Router::new().nest("/{token}", console))
            .await
            .map_err(Error::other)?;
        Ok(Report::Lines(Vec::new()))
    }
}
