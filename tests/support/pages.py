"""Inputs for the page, and ways to look at it."""

import numpy as np

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"


def serving(web):
    """The process of `ascdump web`, with the address that it printed as `url`."""
    web.wait_for(lambda: "\n" in web.stdout, "its address")
    web.url = web.stdout.splitlines()[0]
    return web


def kernel(folder, cores=2):
    """Gives `write(core, *tlvs)`."""
    files, rings = StreamFolder(folder), Workspace(bytearray(cores << 20), cores).rings

    def write(core, *tlvs):
        for record in tlvs:
            files.write(rings[core], record)
        files.poll(rings[core])

    return write


def save(folder, core, *tlvs, core_type="aiv"):
    """One core's stream file, with records of any size."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"asc_kernel_data_{core_type}_{core}.bin").write_bytes(b"".join(it.data for it in tlvs))


def say(*lines):
    return [tlv.printf("%s\n", line, head=None) for line in lines]


def dump_of(values, desc, **fields):
    return tlv.tensor(values.tobytes(), values.dtype.name, desc=desc, **fields)


def texts(page):
    return page.locator(".line .words")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download .npy").click()
    return np.load(download.value.path())


def pixels(canvas, left=0, width=None):
    """As rows, columns and RGBA."""
    program = """(it, [left, width]) =>
        [it.height, it.getContext("2d").getImageData(left, 0, width ?? it.width, it.height).data.join()]"""
    height, values = canvas.evaluate(program, [left, width])
    return np.array(values.split(","), int).reshape(height, -1, 4)


def find_colour(canvas, rgb):
    """The middle of what has this colour, as a position for Playwright. None if nothing has."""
    program = """(it, rgb) => {
        const { data } = it.getContext("2d").getImageData(0, 0, it.width, it.height);
        const found = [];
        for (let at = 0; at < data.length; at += 4) {
            if (rgb.every((channel, index) => data[at + index] === channel)) found.push(at / 4);
        }
        const mean = (of) => found.reduce((sum, at) => sum + of(at), 0.5 * found.length) / found.length;
        return found.length ? { x: mean((at) => at % it.width), y: mean((at) => Math.floor(at / it.width)) } : null;
    }"""
    return canvas.evaluate(program, list(rgb))
