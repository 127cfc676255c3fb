"""Network cameras on the loopback address: Motion JPEG over HTTP, and H.264 over RTSP."""

import base64
import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import cv2

LOGIN = "admin:hunter2"


@contextmanager
def camera(kind, sessions):
    """Yield its address. Each connection gets the next of `sessions`: an iterable of BGR images, or a file's bytes.

    A connection is cut where its images end, and one with no session left is dropped at once.
    """
    sessions = iter(sessions)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                {"http": _http, "rtsp": _rtsp}[kind](self.rfile, self.wfile.write, sessions)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"{kind}://{LOGIN}@127.0.0.1:{server.server_address[1]}/view?token=hunter2"
        finally:
            server.shutdown()


def _request(stream):
    return b"".join(iter(lambda: stream.readline().strip(b"\n").lstrip(b"\r"), b"")).decode()


def _has_logged_in(request):
    return base64.b64encode(LOGIN.encode()).decode() in request


def _http(stream, send, sessions):
    if not _has_logged_in(_request(stream)):
        send(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"\r\nConnection: close\r\n\r\n')
    elif isinstance(session := next(sessions, None), bytes):
        send(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(session), session))
    elif session is not None:
        send(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n")
        for image in session:
            jpeg = cv2.imencode(".jpg", image)[1].tobytes()
            send(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg))


def _rtsp(stream, send, sessions):
    description = "v=0\r\ns=camera\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
    answers = {
        "DESCRIBE": f"Content-Length: {len(description)}\r\n\r\n{description}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }
    while request := _request(stream):
        method, order = request.split()[0], re.search(r"CSeq: \d+", request)[0]
        if not _has_logged_in(request):
            send(f'RTSP/1.0 401 Unauthorized\r\n{order}\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n'.encode())
            continue
        send(f"RTSP/1.0 200 OK\r\n{order}\r\n{answers.get(method, '\r\n')}".encode())
        if method == "PLAY":
            for count, (unit, frame, is_last) in enumerate(_h264(next(sessions, []))):
                packet = struct.pack(">BBHII", 0x80, 96 | is_last << 7, count % 2**16, 3600 * frame, 1) + unit
                send(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            return


def _h264(images):
    """Each NAL unit, its frame's number, and whether it is that frame's last."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "threads": "1"}
    for number, image in enumerate(images):
        if not number:
            encoder.height, encoder.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = number
        for packet in encoder.encode(frame):
            units = re.split(rb"\x00{2,3}\x01", bytes(packet))[1:]
            yield from ((unit, number, place == len(units)) for place, unit in enumerate(units, start=1))
