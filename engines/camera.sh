#!/usr/bin/env bash
# Record one camera with a second camera, or a still image, hidden in every frame.
#
#   engines/camera.sh KEY SECRET OUTPUT.mkv [hide-stream options]
#
# SECRET is an image or a camera such as /dev/video1. Set CAMERA, SIZE and RATE to suit yours.
# Ctrl-C ends the recording. This script has run on ffmpeg's test source, and on no real camera.
set -euo pipefail
[ $# -ge 3 ] || { echo "Usage: $0 KEY SECRET OUTPUT.mkv [hide-stream options]" >&2; exit 2; }
key=$1 secret=$2 output=$3
shift 3
: "${CAMERA:=/dev/video0}" "${CAMERA_FORMAT:=v4l2}" "${SIZE:=640x480}" "${RATE:=30}"
raw=(-f rawvideo -pix_fmt rgb24 -s "$SIZE" -r "$RATE")

capture() { ffmpeg -v error -nostdin -f "$CAMERA_FORMAT" -i "$1" "${raw[@]}" -; }

if [ -c "$secret" ]; then
    exec 3< <(capture "$secret")
    secret=/dev/fd/3
fi

# FFV1 in an RGB format keeps every bit. Any YUV format or lossy codec destroys the payload.
capture "$CAMERA" |
    stegkey-edge hide-stream --size "$SIZE" --key "$key" "$@" -- "$secret" |
    ffmpeg -v error -n "${raw[@]}" -i - -c:v ffv1 -level 3 -g 1 -pix_fmt bgr0 "$output"
