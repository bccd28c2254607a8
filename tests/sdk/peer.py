"""Signs or verifies one webhook with its provider's own SDK. JSON in, JSON out; no network."""

import json
import sys
import time
from datetime import datetime, timezone
from urllib.parse import parse_qsl

job = json.loads(sys.argv[1])
provider, secret, body, url = job["provider"], job["secret"], job["body"], job["url"]
now = int(time.time())

if provider == "standard":
    from standardwebhooks import Webhook, WebhookVerificationError as Refused

    def sign():
        signature = Webhook(secret).sign("evt_1", datetime.fromtimestamp(now, timezone.utc), body)
        return {"webhook-id": "evt_1", "webhook-timestamp": str(now), "webhook-signature": signature}

    def verify(headers):
        Webhook(secret).verify(body, headers)
        return True

elif provider == "stripe":
    from stripe import SignatureVerificationError as Refused, WebhookSignature

    def sign():
        signature = WebhookSignature._compute_signature(f"{now}.{body}", secret)
        return {"Stripe-Signature": f"t={now},v1={signature}"}

    def verify(headers):
        return WebhookSignature.verify_header(body, headers["stripe-signature"], secret, 300)

elif provider == "slack":
    from slack_sdk.signature import SignatureVerifier

    Refused = ()

    def sign():
        signature = SignatureVerifier(secret).generate_signature(timestamp=str(now), body=body)
        return {"X-Slack-Request-Timestamp": str(now), "X-Slack-Signature": signature}

    def verify(headers):
        return SignatureVerifier(secret).is_valid_request(body, headers)

elif provider == "twilio":
    from twilio.request_validator import RequestValidator

    Refused = ()
    form = dict(parse_qsl(body, keep_blank_values=True))

    def sign():
        return {"X-Twilio-Signature": RequestValidator(secret).compute_signature(url, form)}

    def verify(headers):
        return RequestValidator(secret).validate(url, form, headers["x-twilio-signature"])


try:
    print(json.dumps(verify(job["headers"]) if job["headers"] else sign()))
except Refused:
    print("false")
