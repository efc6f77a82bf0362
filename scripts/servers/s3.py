"""SeaweedFS, standing in for S3."""

from .common import Server, answers, conda

KEYS = "AWS_ACCESS_KEY_ID=sluiceway AWS_SECRET_ACCESS_KEY=sluiceway"
ENDPOINT = "http://127.0.0.1:8333"

SERVER = Server(
    name="s3",
    address=f"s3://BUCKET/PATH  with AWS_ENDPOINT_URL={ENDPOINT} AWS_ALLOW_HTTP=true AWS_REGION=us-east-1 {KEYS}",
    ports=(8333,),
    install=conda("seaweedfs=4.18"),
    start=f"""{KEYS} exec weed server -dir=. -s3 \
        -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.port=8380 -s3.port.iceberg=0 \
        -volume.max=0 -master.volumeSizeLimitMB=256 -volume.preStopSeconds=0""",
    ready=answers(f"{ENDPOINT}/healthz"),
)
