// A picture with a palette, as a PNG that is not compressed. A canvas would spend longer on
// compressing a long text's matrix than the page does on computing it.

const CRC = Uint32Array.from(range(256), (byte) =>
  range(8).reduce((crc) => (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0), byte));
const bigEndian = (number) => [24, 16, 8, 0].map((shift) => (number >>> shift) & 255);

/** As a string with one character for each byte, which is what `btoa` takes. */
function pngChunk(name, ...parts) {
  let [body, crc] = ["", -1];
  for (const part of [[...name].map((letter) => letter.charCodeAt(0)), ...parts]) {
    for (let i = 0; i < part.length; i++) crc = CRC[(crc ^ part[i]) & 255] ^ (crc >>> 8);
    body += String.fromCharCode.apply(null, part);
  }
  return String.fromCharCode(...bigEndian(body.length - 4)) + body + String.fromCharCode(...bigEndian(~crc));
}

/** `indexAt(i)` is the i-th pixel's place in `palette`, a list of [red, green, blue]. */
function png(width, height, palette, indexAt) {
  let low = 1, high = 0; // the halves of zlib's checksum
  const blocks = range(height).map((row) => {
    const [size, block] = [width + 1, new Uint8Array(width + 6)]; // a row begins with its filter, 0
    block.set([row === height - 1, size, size >> 8, ~size, ~size >> 8]);
    high += low;
    for (let i = 0; i < width; i++) high += low += block[i + 6] = indexAt(row * width + i);
    [low, high] = [low % 65521, high % 65521];
    return block;
  });
  const chunks = [
    pngChunk("IHDR", bigEndian(width), bigEndian(height), [8, 3, 0, 0, 0]),
    pngChunk("PLTE", palette.flat()),
    pngChunk("IDAT", [0x78, 1], ...blocks, bigEndian((high << 16) | low)),
    pngChunk("IEND"),
  ];
  return `data:image/png;base64,${btoa(`\x89PNG\r\n\x1a\n${chunks.join("")}`)}`;
}
