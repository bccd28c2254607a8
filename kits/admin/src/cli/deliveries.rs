//! Answers "did it arrive?" from the log of webhooks.

use onetime::{Error, Partition};
use onetime_admin::Admin;

use crate::report::{Record, Report};

#[derive(clap::Args)]
pub struct Query {
    /// Only the deliveries of the event with this id
    event_id: Option<String>,
    /// The endpoint's partition
    #[arg(long, default_value = "global")]
    partition: String,
    /// The most deliveries to list
    #[arg(long, default_value_t = 50)]
    limit: u32,
}

impl Query {
    pub async fn run(self, admin: &Admin) -> Result<Report, Error> {
        let (log, partition) = (admin.webhooks(), Partition::new(self.partition)?);
        let event_id = self.event_id.as_deref().map(str::trim);
        let deliveries = log.deliveries(admin.db(), &partition, event_id, self.limit).await?;
        let rows = deliveries.iter().map(|delivery| {
            Record::default()
                .with("id", delivery.id)
                .time("received_at", delivery.received_at)
                .with("provider", &delivery.provider)
                .with("endpoint", &delivery.endpoint)
                .with("event_id", &delivery.event_id)
                .with("event_type", &delivery.event_type)
                .with("outcome", &delivery.outcome)
                .with("has_body", delivery.has_body)
        });
        Ok(Report::Done(Record::default().table("deliveries", rows)))
    }
}
