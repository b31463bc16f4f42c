// The main process: one window, and the handler that writes its note.
const { app, BrowserWindow, ipcMain } = require("electron");
const path = require("path");
const channels = require("./lib/channels");
const { Vault } = require("./lib/vault");

const vault = new Vault(app.getPath("userData"));

function openWindow() {
  const window = new BrowserWindow({
    title: "Jotter",
    // The preload requires a file of the app's, which a sandboxed one cannot.
    webPreferences: { preload: path.join(__dirname, "preload.js"), contextIsolation: true, sandbox: false },
  });
  window.loadFile("index.html");
}

ipcMain.handle(channels.EXPORT, (event, text) => vault.write(text));
app.whenReady().then(openWindow);
