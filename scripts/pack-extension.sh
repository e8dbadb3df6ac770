#!/usr/bin/env bash
# Packs the VS Code extension: scripts/pack-extension.sh FILE.vsix
#
# A .vsix is a zip file with a manifest. The extension has no dependencies, so a release needs no Node.js for it.
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
vsix=$(realpath -m "${1:?name the .vsix to write}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir extension
cp "$checkout"/editors/vscode/{package.json,extension.js,README.md} "$checkout"/LICENSE-* extension

field() {
    sed -n "s/^  \"$1\": \"\(.*\)\",$/\1/p" extension/package.json
}

cat >extension.vsixmanifest <<END
<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="$(field name)" Version="$(field version)" Publisher="$(field publisher)"/>
    <DisplayName>$(field displayName)</DisplayName>
    <Description>$(field description)</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Dependencies/>
  <Assets><Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/></Assets>
</PackageManifest>
END
cat >'[Content_Types].xml' <<END
<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".md" ContentType="text/markdown"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
END
mkdir -p "$(dirname "$vsix")"
python3 -m zipfile --create "$vsix" '[Content_Types].xml' extension.vsixmanifest extension
