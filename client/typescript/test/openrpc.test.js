import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import metaSchema from "@open-rpc/meta-schema";
import Ajv from "ajv";

test("the protocol's document is valid OpenRPC", () => {
  const document = JSON.parse(readFileSync(new URL("../../../schema/openrpc.json", import.meta.url), "utf8"));
  // The meta-schema names JSON Schema draft 7 by an address of its own. Ajv has that draft built in.
  const text = JSON.stringify({ ...metaSchema.openrpcDocument, $schema: undefined })
    .replaceAll(
      /"https:[^"]*json-schema\.tools\/?#[^"]*\$ref"/g,
      '"http://json-schema.org/draft-07/schema#/properties/$ref"',
    )
    .replaceAll(/"https:[^"]*json-schema\.tools\/?"/g, '"http://json-schema.org/draft-07/schema"');
  const validate = new Ajv().compile(JSON.parse(text));
  assert.ok(validate(document), JSON.stringify(validate.errors));
  assert.ok(!validate({ ...document, methods: [{ name: "no params" }] }));
});
