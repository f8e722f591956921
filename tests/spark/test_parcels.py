import pytest

pytestmark = pytest.mark.system  # needs the extra `spark`


def test_each_bucket_gets_its_rows_in_order_from_many_parcels(monkeypatch):
    import pyarrow as pa

    from online.spark import parcels

    monkeypatch.setattr(parcels, "GATHERED_BYTES", 500)
    numbers = range(100, 0, -1)
    buckets = pa.array([n % 3 for n in numbers], pa.int32())
    rows = pa.table({"bucket": buckets, "order": [n // 10 for n in numbers], "tie": numbers})
    sent = pa.Table.from_batches(parcels.packed(rows.to_batches(7))).to_pandas()
    assert len(sent) > 6
    for bucket in range(3):
        own = sent[sent["bucket"] == bucket]
        assert parcels.unpacked([own[:1], own[1:]])["tie"].tolist() == [
            n for n in range(1, 101) if n % 3 == bucket
        ]
