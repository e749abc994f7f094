"""Reads an export of logs, of which only GenAI evaluation events matter."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from collectors.otlp.encoding import check_count, hex_id, scalars
from collectors.otlp.export_contents import EVALUATION_EVENT, ExportContents


def read_logs(export: ExportLogsServiceRequest, contents: ExportContents) -> None:
    check_count((1 + len(scope.log_records) for each in export.resource_logs for scope in each.scope_logs), "records")
    check_count([len(export.resource_logs)], "resources")
    for each in export.resource_logs:
        service = scalars(each.resource.attributes).get("service.name")
        refusal = contents.service_problem(service)
        for scope in each.scope_logs:
            for log in scope.log_records:
                attributes = scalars(log.attributes)
                # Older exporters name the event in an attribute.
                if EVALUATION_EVENT not in (log.event_name, attributes.get("event.name")):
                    continue
                ids = hex_id(log.trace_id, 16), hex_id(log.span_id, 8)
                if problem := refusal or contents.add_event(str(service), attributes, *ids):
                    contents.rejections.append(problem)
