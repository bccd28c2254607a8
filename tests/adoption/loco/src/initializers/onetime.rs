use std::time::Duration;

use loco_rs::{boot::shutdown_signal, prelude::*};
use onetime::{Maintenance, Partition};
use onetime_outbox::{Delivery, Failure, Outbox};
use onetime_redemption::Links;
use tokio::task::JoinHandle;

use crate::{mailers::auth::AuthMailer, models::users};

#[derive(Clone)]
pub struct Onetime {
    pub outbox: Outbox,
    pub logins: Links,
}

impl Onetime {
    pub fn new(ctx: &AppContext) -> Result<Self> {
        let secret = ctx.config.settings.as_ref().and_then(|all| all["link_secret"].as_str());
        let logins = Links::new("login", Partition::GLOBAL, secret).map_err(Error::wrap)?;
        let logins = logins.lifetime(Duration::from_secs(5 * 60)).replace_older(true);
        Ok(Self { outbox: Outbox::new(), logins })
    }

    pub fn of(ctx: &AppContext) -> Self {
        ctx.shared_store.get().expect("`after_context` has stored it")
    }
}

/// Loco's store finds a value by its type, so the relay's task has a type of its own.
pub struct Relaying(pub JoinHandle<Result<(), onetime::Error>>);

pub struct StartOnetime;

#[async_trait]
impl Initializer for StartOnetime {
    fn name(&self) -> String {
        "onetime".into()
    }

    async fn before_run(&self, ctx: &AppContext) -> Result<()> {
        let (Onetime { outbox, logins }, for_mails) = (Onetime::of(ctx), ctx.clone());
        let relay = outbox.relay(ctx.db.clone());
        let relay =
            relay.handle("magic_link", move |mail| send_magic_link(for_mails.clone(), mail));
        ctx.shared_store.insert(Relaying(tokio::spawn(relay.run(shutdown_signal()))));
        tokio::spawn(
            Maintenance::new(ctx.db.clone()).with(outbox).with(logins).run(shutdown_signal()),
        );
        Ok(())
    }
}

async fn send_magic_link(ctx: AppContext, mail: Delivery) -> Result<(), Failure> {
    let (pid, link_id): (String, _) = mail.json()?;
    let user = users::Model::find_by_pid(&ctx.db, &pid).await?;
    let token = Onetime::of(&ctx).logins.token(link_id);
    Ok(AuthMailer::send_magic_link(&ctx, &user, &token).await?)
}
