"""SeaweedFS, standing in for S3."""

import subprocess

from .common import Server, answers, conda

KEYS = "AWS_ACCESS_KEY_ID=sluiceway AWS_SECRET_ACCESS_KEY=sluiceway"
ENDPOINT = "http://127.0.0.1:8333"


def has_bucket(server: Server) -> bool:
    """Creates the bucket `sluiceway`, once the server answers. 409 says that it exists."""
    if not answers(f"{ENDPOINT}/healthz")(server):
        return False
    put = "curl -s -o /dev/null -w %{http_code} -m 5 --noproxy * -X PUT --aws-sigv4 aws:amz:us-east-1:s3"
    command = [*put.split(), "-u", "sluiceway:sluiceway", f"{ENDPOINT}/sluiceway"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout in ("200", "409")


SERVER = Server(
    name="s3",
    address=f"s3://sluiceway/PATH  with AWS_ENDPOINT_URL={ENDPOINT} AWS_ALLOW_HTTP=true AWS_REGION=us-east-1 {KEYS}",
    ports=(8333,),
    install=conda("seaweedfs=4.18"),
    start=f"""{KEYS} exec weed server -dir=. -s3 \
        -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.port=8380 -s3.port.iceberg=0 \
        -volume.max=0 -master.volumeSizeLimitMB=256 -volume.preStopSeconds=0""",
    ready=has_bucket,
)
