"""`pace`, the transport and `debounce`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx
import pytest
from servers import eventually, instead
from weir import Shed
from weir._vendor import budget_in, pause_for

HOURLY = {"key": "k", "limit": 100, "every": "1h", "tolerance": "bursty"}


def limiter(weir, key="k"):
    return weir.call("ratelimit/view", key=key)


@pytest.mark.parametrize("block", [True, False])
def test_pace_returns_only_when_admitted(weir, block):
    began = time.monotonic()
    replies = [weir.pace(key="k", limit=5, every=1, max_wait=10, block=block) for _ in range(3)]
    assert all(reply["admitted"] for reply in replies) and time.monotonic() - began >= 0.39


def test_a_shed_request_never_reaches_the_vendor(weir, vendor):
    fields = {"limits": [HOURLY, HOURLY | {"key": "tight", "limit": 1}], "max_wait": 0}
    weir.post(vendor.url, **fields)
    with pytest.raises(Shed, match="tight") as raised:
        weir.post(vendor.url, **fields)
    assert raised.value.retry_after > 3000 and len(vendor.requests) == 1


def test_a_429_holds_back_other_clients(connect, vendor):
    vendor.script = [(429, {"Retry-After": "1"})]
    statuses = [connect().post(vendor.url, **HOURLY, max_wait=10).status_code for _ in range(2)]
    assert statuses == [429, 200] and vendor.requests[1].at - vendor.requests[0].at >= 0.99


def test_a_429_pauses_each_of_several_limits(weir, vendor):
    vendor.script = [(429, {"Retry-After": "600"})]
    weir.post(vendor.url, limits=[HOURLY, HOURLY | {"key": "other"}], max_wait=0)
    assert limiter(weir)["retry_after"] > 500 and limiter(weir, "other")["retry_after"] > 500


@pytest.mark.parametrize(("share", "remaining"), [(True, 7), (False, 99)])
def test_the_vendors_count_lowers_the_limiter(weir, vendor, share, remaining):
    vendor.script = [(200, {"X-RateLimit-Remaining": "7", "X-RateLimit-Reset": "who knows"})]
    weir.post(vendor.url, **HOURLY, max_wait=0, share_remaining=share)
    assert limiter(weir)["remaining"] == remaining


@pytest.mark.parametrize("form", ["seconds", "duration", "epoch", "epoch-ms", "instant"])
def test_none_remaining_pauses_until_the_reset(weir, vendor, form):
    end = int(time.time()) + 600
    reset = {
        "seconds": 600,
        "duration": "10m0s",
        "epoch": end,
        "epoch-ms": end * 1000,
        "instant": datetime.fromtimestamp(end).astimezone().isoformat(),
    }[form]
    vendor.script = [(200, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset)})]
    weir.post(vendor.url, **HOURLY, max_wait=0)
    assert datetime.fromisoformat(limiter(weir)["paused_until"]).timestamp() == pytest.approx(end, abs=20)


def test_the_response_arrives_even_if_its_headers_cannot_be_shared(connect, proxy, vendor, caplog, monkeypatch):
    monkeypatch.setattr("weir._vendor.SHARE_WITHIN", 0.3)
    proxy.spoil["ratelimit/pause"] = [instead(502, b"")] * 99
    vendor.script = [(429, {})]
    assert connect(proxy.url).post(vendor.url, **HOURLY, max_wait=0).json() == {"id": "CS-4711"}
    assert "not shared" in caplog.text


def test_a_transport_refuses_one_request_id_for_all_requests(weir, vendor):
    with pytest.raises(ValueError, match="request_id"):
        weir.post(vendor.url, **HOURLY, max_wait=0, request_id="same")


@pytest.mark.parametrize(
    ("status", "retry_after", "pause"),
    [
        (429, "30", 30),
        (403, "30", 30),
        (503, "0.2", 1),
        (429, "999999999", 86400),
        (429, "Wed, 21 Oct 2015 07:29:00 GMT", 60),
        (429, "Wed, 21 Oct 2015 07:27:00 GMT", None),
        (429, "soon", 1),
        (429, "-5", 1),
        (500, "soon", None),
        (202, "30", None),
    ],
)
def test_retry_after(status, retry_after, pause):
    headers = {"Retry-After": retry_after, "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}
    assert pause_for(httpx.Response(status, headers=headers)) == pause


@pytest.mark.parametrize(
    ("headers", "budget"),
    [
        ({"X-Rate-Limit-Remaining": "598.0"}, (598, None)),
        ({"x-ratelimit-remaining-requests": "5", "x-ratelimit-reset-requests": "6m0s"}, (5, "6m0s")),
        ({"RateLimit": '"day";r=900;t=3600, "burst";r=5;t=1', "RateLimit-Remaining": "6"}, (5, "1")),
        ({"X-RateLimit-Remaining": "-1", "RateLimit": "nonsense"}, None),
        ({"X-RateLimit-Remaining": "nan"}, None),
    ],
)
def test_remaining_headers(headers, budget):
    assert budget_in(httpx.Headers(headers)) == (budget and {"remaining": budget[0], "reset": budget[1]})


def test_only_the_last_caller_of_a_burst_gets_its_items(weir):
    burst = {"key": "k", "quiet": "30s", "max_items": 2}
    with ThreadPoolExecutor() as threads:
        first = threads.submit(weir.debounce, **burst, item={"id": 2**70})
        eventually(lambda: weir.call("debounce/view", key="k")["exists"])
        assert weir.debounce(**burst, item="año")["items"] == [{"id": 2**70}, "año"]
    assert first.result() is None


@pytest.mark.parametrize("block", [True, False])
def test_a_firing_survives_a_lost_answer(connect, proxy, block):
    proxy.spoil["debounce/join"] = [instead(502, b"")]
    assert connect(proxy.url).debounce(key="k", quiet=0.5, item=1, block=block)["items"] == [1]
