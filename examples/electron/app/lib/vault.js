// The format of an exported note: a header with a checksum, and then the text.
const fs = require("fs");
const path = require("path");

function seal(text) {
  let sum = 1;
  for (const letter of text) sum = (sum * 31 + letter.codePointAt(0)) % 65521;
  return `JOT1 ${sum.toString(16).padStart(4, "0")}\n${text}`;
}

class Vault {
  constructor(folder) {
    this.file = path.join(folder, "note.jot");
  }

  async write(text) {
    await fs.promises.writeFile(this.file, seal(text));
    return this.file;
  }
}

module.exports = { Vault, seal };
