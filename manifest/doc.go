// Package manifest reads Kubernetes objects from YAML and JSON.
//
// [Read] takes one stream, such as a rendered chart. [ReadFS] takes files and
// folders, embedded or on disk:
//
//	//go:embed manifests
//	var files embed.FS
//
//	desired, err := manifest.ReadFS(files)
//
// Each object is an *unstructured.Unstructured, in the order of the input.
// Lists are flattened, and values have the types that kubectl gives them: an
// unquoted yes is true, 0644 is 420 and a date is a string. Labels and
// annotations are the exception, and keep the text as written. Status and
// server-set metadata are removed, so the output of "kubectl get -o yaml" can
// be applied again.
//
// # Forms
//
// Text is UTF-8, or UTF-16 with a byte order mark, with any line ending. YAML may
// have many documents, anchors and merge keys, and JSON may be a stream of values.
// A list may be a "kind: List", a typed list or a top-level array. Selectors and
// nodeSelector keep their text as labels do. An export loses its ownerReferences.
//
// These are refused:
//
//   - Broken syntax, an unrendered template, or another encoding. The parser often
//     names the first line of the block with the mistake, so look from there down.
//   - A duplicate key, or the same object twice.
//   - An object with no kind, apiVersion or name. generateName is not enough.
//   - A number or boolean as a name, or a list or mapping as a label's value.
//   - A << that would override a key above it, as kubectl and YAML disagree there.
//   - An alias to another document, an unknown tag, .inf and .nan.
//
// # The usual mistake
//
// Do not read files one by one, log those that fail, and apply the rest. To
// code that prunes, an object that was not read is an object to delete. Pass
// all paths to one call, and stop when it fails. A call returns either every
// object, or none and an [*Error] with the file, line and cause. The error
// quotes no Secret value, so it can go in a log or a status condition.
//
// # Limits
//
// One call reads at most 64 MiB, 100,000 documents and 3 million separators
// (commas, colons and the like). Values nest at most 256 deep, and folders 64.
// Aliases and merge keys add at most 1 million values and 64 MiB of text. Input
// that could need over 400 MiB of memory, or 40 times its size if that is more,
// is refused. That keeps a process under 1 GB for any input of up to 10 MB. One
// YAML document reaches it at about a million separators, so split a large List
// into documents, or export it as JSON.
package manifest
