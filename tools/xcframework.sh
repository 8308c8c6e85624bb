#!/usr/bin/env bash
# On a Mac with Xcode, builds the ios* presets into dist/ios/{shared,static}/onnxruntime.xcframework.
# Arguments go to CMake: -DLISSOM_ORT_HEADERS=FOLDER, for one.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v xcodebuild >/dev/null || {
  echo "error: xcodebuild is missing; iOS is built on a Mac, with Xcode 16 or later installed" >&2
  exit 1
}

for preset in ios ios-simulator-arm64 ios-simulator-x64; do
  cmake --preset $preset "$@"
  cmake --build --preset $preset
  cmake --install build/$preset --component package
done
work=$(mktemp -d build/xcframework.XXXXXX)
trap 'rm -rf "$work"' EXIT
version=$(cat build/ios/installed/VERSION_NUMBER)
oldest=$(sed -n 's/^CMAKE_OSX_DEPLOYMENT_TARGET:.*=//p' build/ios/CMakeCache.txt)

# slice NAME PLATFORM PRESET...: a static library and a framework, with the presets' architectures.
slice() {
  local folder=$work/$1 platform=$2 static=() shared=()
  local framework=$folder/onnxruntime.framework
  for preset in "${@:3}"; do
    static+=("build/$preset/installed/lib/libonnxruntime.a")
    shared+=("build/$preset/installed/lib/libonnxruntime.dylib")
  done
  mkdir -p "$framework"
  lipo -create "${static[@]}" -output "$folder/libonnxruntime.a"
  lipo -create "${shared[@]}" -output "$framework/onnxruntime"
  install_name_tool -id @rpath/onnxruntime.framework/onnxruntime "$framework/onnxruntime"
  strip -x "$framework/onnxruntime"
  cp -R build/ios/installed/include "$framework/Headers"
  plutil -convert xml1 -o "$framework/Info.plist" - <<EOF
{"CFBundleExecutable": "onnxruntime", "CFBundleName": "onnxruntime", "CFBundleIdentifier": "lissom.onnxruntime",
 "CFBundlePackageType": "FMWK", "CFBundleVersion": "$version", "CFBundleShortVersionString": "$version",
 "CFBundleSupportedPlatforms": ["$platform"], "MinimumOSVersion": "$oldest"}
EOF
}
slice device iPhoneOS ios
slice simulator iPhoneSimulator ios-simulator-arm64 ios-simulator-x64

xcodebuild -create-xcframework -output "$work/ios/shared/onnxruntime.xcframework" \
  -framework "$work/device/onnxruntime.framework" -framework "$work/simulator/onnxruntime.framework"
xcodebuild -create-xcframework -output "$work/ios/static/onnxruntime.xcframework" \
  -library "$work/device/libonnxruntime.a" -headers build/ios/installed/include \
  -library "$work/simulator/libonnxruntime.a" -headers build/ios/installed/include
cp LICENSE "$work/ios"
mkdir -p dist
rm -rf dist/ios
mv "$work/ios" dist/ios
