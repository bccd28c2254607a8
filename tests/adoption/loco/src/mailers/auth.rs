use loco_rs::prelude::*;
use serde_json::json;

use crate::models::users;

static MAGIC_LINK: Dir<'_> = include_dir!("src/mailers/magic_link");

pub struct AuthMailer;

impl Mailer for AuthMailer {}

impl AuthMailer {
    /// It sends at once, so that the relay learns of a failure and no queue stores the token.
    pub async fn send_magic_link(ctx: &AppContext, user: &users::Model, token: &str) -> Result<()> {
        let locals = json!({ "host": ctx.config.server.full_url(), "token": token });
        let mail = mailer::Args { to: user.email.clone(), locals, ..Default::default() };
        Self::mail_template_now(ctx, &MAGIC_LINK, mail).await
    }
}
