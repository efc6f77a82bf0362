"""Apicurio, which speaks the API of Confluent's schema registry. It keeps its schemas in memory."""

from .common import Server, answers, maven_archive

ADDRESS = "http://127.0.0.1:8085/apis/ccompat/v6"

SERVER = Server(
    name="registry",
    address=ADDRESS,
    ports=(8085,),
    install=maven_archive("io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"),
    start="""exec java -Xmx256m -Djava.net.preferIPv4Stack=true -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port=8085 \
        -jar "$PROGRAM"/apicurio-registry-app-*-runner.jar""",
    ready=answers(f"{ADDRESS}/subjects"),
)
