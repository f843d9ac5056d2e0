"""moto's S3 on 127.0.0.1, behind a layer that counts requests and can fail them."""

import contextlib
import logging
import threading

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

SECRET = "wJalrNotARealSecretKey"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "AKIDNOTREAL",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Store:
    def __init__(self):
        self.requests, self.answer_instead = [], lambda request: None
        self._app, self._server = (
            create_backend_app("s3"),
            make_server("127.0.0.1", 0, self._serve, threaded=True),
        )
        self.url = f"http://127.0.0.1:{self._server.port}"
        self.environment = ENVIRONMENT | {"AWS_ENDPOINT_URL": self.url}
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        self.client = boto3.client("s3", endpoint_url=self.url, region_name="us-east-1", **keys)

    def _serve(self, environment, start_response):
        request = f"{environment['REQUEST_METHOD']} {environment['RAW_URI']}"
        self.requests.append(request)
        if not (instead := self.answer_instead(request)):
            return self._app(environment, start_response)
        status, code, message = instead
        start_response(status, [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()]

    def put(self, bucket, objects):
        self.client.create_bucket(Bucket=bucket)
        for key, data in objects.items():
            self.client.put_object(Bucket=bucket, Key=key, Body=data)

    def close(self):
        self._server.shutdown()


@contextlib.contextmanager
def s3_store():
    with contextlib.closing(Store()) as store:
        yield store
