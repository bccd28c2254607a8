//! Putting things right: each action is confirmed, happens once, and is kept with who did it.

use onetime_outbox::Filter;
use onetime_tests::{suite, write_effect};

use super::*;
use crate::across_kits::discretion;

suite!(
    every: [
        actions_are_confirmed_with_their_counts,
        an_action_that_is_sent_twice_happens_once_and_reports_the_same,
        a_failed_event_shows_its_reason_and_runs_again_once,
        an_endpoint_that_is_enabled_again_gets_only_what_it_missed,
        all_of_a_subjects_links_are_revoked,
        a_customer_is_erased_after_a_preview,
    ],
    sqlite: [select_all_takes_what_was_on_the_screen, actions_are_logged_with_who_did_them],
);

async fn actions_are_confirmed_with_their_counts(t: &TestDb) {
    let (root, world) = (browser(&t.db, "root").await, World::new(t, "acme").await);
    let delivered =
        Filter::all().state(State::Delivered).topic(onetime_dispatch::DispatchRecords::TOPIC);
    let delivered = Outbox::new().list(&t.db, &delivered, 1).await.unwrap()[0].id;
    let both = format!("id={}&id={delivered}&id={delivered}", world.dead);
    let steps = [
        (format!("action=Resend&{both}"), "Resend 1 message?", "Resent 1 message."),
        ("action=retry+all+dead".into(), "Retry 1 message?", "Retried 1 message."),
        (format!("action=Discard&{both}"), "Discard 1 message?", "Discarded 2 messages."),
        (format!("action=Revoke&id={}", world.link), "Revoke 1 link?", "Revoked 1 link."),
        (
            format!("action=Give+up&id={}", world.unsettled),
            "Give up 1 request?",
            "Gave up 1 request.",
        ),
        (
            format!("action=Disable&id={}", world.endpoint),
            "Disable 1 endpoint?",
            "Disabled 1 endpoint.",
        ),
        (
            format!("action=Cancel+the+flow&id={}", world.flow),
            "Cancel 1 flow?",
            "Cancelled 1 flow.",
        ),
        (
            format!("action=Switch+off&id={}", world.coupon),
            "Switch off 1 code?",
            "Switched off 1 code.",
        ),
    ];
    for (form, question, _) in &steps {
        shows(&root.post("act", form).await.1, &[question]);
    }
    assert!(world.is_untouched(t).await);
    for (form, _, report) in &steps {
        shows(
            &root.post("act", &format!("{form}&confirmed=yes&back=//elsewhere.example")).await.1,
            &[report, &"<h1>Overview"],
        );
    }
    for (rows, count) in [
        ("onetime_outbox WHERE state = 'discarded' AND topic NOT LIKE 'flow.%'", 2),
        ("onetime_links WHERE revoked_at > 0", 1),
        ("onetime_claims WHERE absent_at > 0", 1),
        ("onetime_endpoints WHERE disabled_at > 0", 1),
        ("onetime_flows WHERE asked = 'cancel'", 1),
        ("onetime_coupons WHERE disabled_at > 0", 1),
    ] {
        assert_eq!(t.count(rows).await, count, "{rows}");
    }
    for id in [
        world.dead,
        world.claim,
        world.link,
        world.unsettled,
        world.endpoint,
        world.flow,
        world.coupon,
    ] {
        shows(&root.story(id).await, &[&"What staff did", &"by root"]);
    }
    shows(&root.post("act", &steps[2].0).await.1, &[&"Nothing to do"]);
    shows(
        &root.post("act", "action=Pause&topic=acme-queue").await.1,
        &[&"Paused 1 topic.", &"Resume acme-queue"],
    );
    shows(
        &root.post("act", "action=Resume&topic=acme-queue").await.1,
        &[&"Resumed 1 topic.", &"Pause acme-queue"],
    );
    let (status, html) = root.post("act", "action=Pause&topic=acme-qeueu").await;
    assert_eq!(
        (status, html.contains("Check its spelling"), t.count("onetime_outbox_pauses").await),
        (404, true, 0)
    );

    let schedule = Admin::new(&world.once)
        .list(onetime_admin::Kind::Schedule, &Default::default(), 1)
        .await
        .unwrap()
        .items[0]
        .id;
    shows(
        &root
            .confirm(&format!("action=Run+now&id={schedule}&back=schedules"), "Run 1 schedule now?")
            .await,
        &[&"Started 1 schedule."],
    );
    assert_eq!(t.count("onetime_outbox WHERE topic = 'report'").await, 1);
}

async fn an_action_that_is_sent_twice_happens_once_and_reports_the_same(t: &TestDb) {
    let (root, outbox) = (browser(&t.db, "root").await, Outbox::new());
    let id = send(t, &outbox, [Message::new(tenant("acme"), "mail", "")]).await[0].id();
    let deliver =
        async || drain(&outbox.relay(t.db.clone()).handle("mail", async |_| Ok(()))).await.unwrap();
    assert_eq!(deliver().await, 1);
    let form = format!("action=Resend&id={id}&confirmed=yes&token={}", Uuid::new_v4());
    let (first, second) = tokio::join!(root.post("act", &form), root.post("act", &form));
    assert_eq!(deliver().await, 1);
    for (_, html) in [first, second, root.post("act", &form).await] {
        shows(&html, &[&"Resent 1 message."]);
    }
    assert_eq!((deliver().await, t.count("onetime_actions").await), (0, 1));
    hides(&root.page("overview?done=Resent+9+messages").await, "role=\"status\"");
}

async fn a_failed_event_shows_its_reason_and_runs_again_once(t: &TestDb) {
    let world = World::new(t, "acme").await;
    assert!(world.receive("evt_2", "whsec_1", false).await.is_server_error());
    let handler = async |(), tx: Tx<'static>, _| write_effect(&tx, "handled").await;
    let admin = Admin::new(&world.once).webhook_handler(&world.hooks, (), handler);
    let failed = admin.search("evt_2", None, None).await.unwrap().items[0].id;
    shows(&browser(&t.db, "root").await.story(failed).await, &[&"Have the sender resend it"]);

    let root = Browser::at(admin, "root");
    shows(&root.page("webhooks?state=failed").await, &[&"the ledger is closed", &"Run again"]);
    let form = format!("action=Run+again&id={failed}");
    shows(&root.confirm(&form, "Run 1 event again?").await, &[&"Ran 1 event again."]);
    shows(&root.post("act", &format!("{form}&confirmed=yes")).await.1, &[&"Nothing was changed"]);
    assert!(world.receive("evt_2", "whsec_1", false).await.is_success());
    assert_eq!(t.effects().await, ["handled"]);
}

async fn an_endpoint_that_is_enabled_again_gets_only_what_it_missed(t: &TestDb) {
    let (root, world, dispatch) =
        (browser(&t.db, "root").await, World::new(t, "acme").await, dispatch::dispatch());
    let on_endpoint = |action| format!("action={action}&id={}&since=2001-01-01", world.endpoint);
    root.confirm(&on_endpoint("Disable"), "Disable 1 endpoint?").await;
    dispatch::publish(t, &dispatch, "acme", "order.shipped").await;
    dispatch::deliver(t, &dispatch).await;
    shows(
        &root.story(world.endpoint).await,
        &[&"<dt>Disabled</dt><dd><time", &"Somebody switched it off"],
    );

    root.post("act", &on_endpoint("Enable")).await;
    shows(
        &root.confirm(&on_endpoint("Send+what+it+missed"), "Send 1 missed event?").await,
        &[&"Queued 1 missed event."],
    );
    dispatch::deliver(t, &dispatch).await;
    assert_eq!(world.receiver.requests().len(), 2);
}

async fn all_of_a_subjects_links_are_revoked(t: &TestDb) {
    let (root, links) = (browser(&t.db, "root").await, links("acme"));
    for _ in 0..60 {
        links.issue(&t.db, NewLink::new("alice")).await.unwrap();
    }
    shows(&root.page("links?subject=+alice+").await, &[&"Revoke all valid links", &"Older"]);
    shows(
        &root.confirm("action=Revoke+all+valid+links&subject=+alice+", "Revoke 60 links?").await,
        &[&"Revoked 60 links."],
    );
    assert_eq!(t.count("onetime_links WHERE revoked_at IS NULL").await, 0);
}

async fn a_customer_is_erased_after_a_preview(t: &TestDb) {
    let (root, once) = (browser(&t.db, "root").await, handle(&t.db).await);
    for name in ["alice", "bob"] {
        links("acme").issue(&t.db, NewLink::new(name)).await.unwrap();
        let identity = Scope::new(tenant("acme"), name).unwrap().key("k").unwrap();
        OPERATION.run(&once, &identity, request(), async |_| Ok::<_, Error>(1)).await.unwrap();
    }
    shows(
        &root.search(&[("q", "alice")]).await,
        &[&"Customer alice of acme", &"Erase this customer"],
    );
    let form = "action=Erase+this+customer&name=alice&partition=acme";
    let operator = browser(&t.db, "operator").await;
    hides(&operator.search(&[("q", "alice")]).await, "Erase this customer");
    assert_eq!(operator.post("act", &format!("{form}&confirmed=yes")).await.0, 403);
    shows(&root.post("act", form).await.1, &[&"Stored answers", &"Links"]);
    assert_eq!(t.count("onetime_links").await, 2);
    shows(&root.confirm(form, "Erase 2 records?").await, &[&"Erased 2 records."]);
    assert_eq!(
        (t.count("onetime_links WHERE subject = 'bob'").await, t.count("onetime_links").await),
        (1, 1)
    );
    hides(&root.page("actions").await, "alice");
}

async fn select_all_takes_what_was_on_the_screen(t: &TestDb) {
    let (root, outbox, mail) =
        (browser(&t.db, "root").await, Outbox::new(), Message::new(tenant("acme"), "mail", ""));
    send(t, &outbox, vec![mail.clone(); 2]).await;
    let html = root.page("messages").await;
    let shown = String::from_iter(
        html.split("name=\"shown\" value=\"").skip(1).map(|rest| format!("&shown={}", &rest[..36])),
    );
    let later = send(t, &outbox, [mail]).await[0].id();
    shows(
        &root.confirm(&format!("action=Discard&every=shown{shown}"), "Discard 2 messages?").await,
        &[&"Discarded 2 messages."],
    );
    assert_eq!(outbox.status(&t.db, later).await.unwrap().unwrap().state, State::Pending);
}

async fn actions_are_logged_with_who_did_them(t: &TestDb) {
    let (world, clerk) = (World::new(t, "acme").await, browser(&t.db, "acme").await);
    let log = discretion::log();
    let lines_about = |id: Uuid| {
        String::from_iter(
            log.text()
                .lines()
                .filter(|line| line.contains("onetime::console") && line.contains(&id.to_string())),
        )
    };
    clerk.post("act", &format!("action=Discard&id={}", world.dead)).await;
    assert_eq!(lines_about(world.dead), "");
    clerk.post("act", &format!("action=Discard&id={}&confirmed=yes", world.dead)).await;
    shows(&lines_about(world.dead), &[&"who=\"acme's clerk\" action=Discard rows=1"]);
    clerk.page(&format!("payload?id={}", world.claim)).await;
    shows(&lines_about(world.claim), &[&"a payload was shown who=\"acme's clerk\""]);
}
