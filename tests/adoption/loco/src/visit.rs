//! Goes through the starter's own flows, as their user would.

use std::time::Instant;

use axum::{
    Router,
    body::{Body, to_bytes},
    http::Request,
};
use loco_rs::app::AppContext;
use onetime::BoxError;
use onetime_http::testing::post_json;
use onetime_outbox::Outbox;
use tower::ServiceExt;

use crate::views::auth::LoginResponse;

/// Waits for the relay, which must have sent this many mails in all.
async fn link_in_last_of(count: usize, ctx: &AppContext) -> Result<String, BoxError> {
    let started = Instant::now();
    while Outbox::new().stats(&ctx.db).await?.pending > 0 {
        assert!(started.elapsed().as_secs() < 60, "the mail was not sent");
        tokio::task::yield_now().await;
    }
    let mails = ctx.mailer.as_ref().ok_or("there is no mailer")?.deliveries().messages;
    assert_eq!(mails.len(), count);
    // Quoted-printable breaks long lines.
    let mail = mails[count - 1].replace("=\r\n", "");
    let start = mail.find("/api/auth/magic-link/").ok_or("the mail has no link")?;
    Ok(mail[start..].lines().next().unwrap_or_default().into())
}

pub async fn a_user_registers_logs_in_and_writes(
    router: Router,
    ctx: &AppContext,
) -> Result<(), BoxError> {
    let send = async |request: Request<Body>, status: u16| {
        let response = router.clone().oneshot(request).await?;
        assert_eq!(response.status(), status);
        Ok::<_, BoxError>(to_bytes(response.into_body(), usize::MAX).await?)
    };
    let ask = |path, email| post_json(path, "k", format!(r#"{{"email":"{email}"}}"#));
    send(ask("/api/auth/register", "user@shop.example"), 200).await?;
    send(ask("/api/auth/register", "user@shop.example"), 409).await?;
    send(ask("/api/auth/magic-link", "stranger@shop.example"), 200).await?;
    let older_link = link_in_last_of(1, ctx).await?;
    send(ask("/api/auth/magic-link", "user@shop.example"), 200).await?;
    let link = &link_in_last_of(2, ctx).await?;
    send(post_json(&older_link, "k", "{}"), 410).await?;

    // A mail scanner opens the link, and the user still logs in, once.
    send(Request::get(link).body(Body::empty())?, 200).await?;
    let login: LoginResponse =
        serde_json::from_slice(&send(post_json(link, "k", "{}"), 200).await?)?;
    send(post_json(link, "k", "{}"), 409).await?;

    let note = || {
        let mut request = post_json("/api/notes", "k", "{}");
        let bearer = format!("Bearer {}", login.token);
        request.headers_mut().insert("authorization", bearer.parse()?);
        Ok::<_, BoxError>(request)
    };
    assert_eq!(send(note()?, 200).await?, send(note()?, 200).await?);
    send(post_json("/api/notes", "k", "{}"), 401).await?;
    println!("The magic link logged its user in once, and the note was written once.");
    Ok(())
}
